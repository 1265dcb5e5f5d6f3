// Finds how far an image reaches, as the driver is given no size. The rest is for the compiler.
#pragma once
#include "base/basics.h"

Bytes image_extent(const void *image);
size_t image_objects(const void *image, Bytes **objects);
void image_append(Bytes *message, Bytes image, unsigned binary_version);
