#include "patching/sanitizer_api.h"

Sanitizer sanitizer;
