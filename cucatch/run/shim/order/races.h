// Decides whether a reuse that nothing seems to order is a race, and reports it. Under no lock.
#pragma once
#include "order/uses.h"

void races_judge(Suspicions found);
void races_report_shown(void);
