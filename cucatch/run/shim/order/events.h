// What each event stands for. Under table_lock, unless a comment says otherwise.
//
// An event of another process counts as following all that this one has signalled to others.
#pragma once
#include "base/driver_api.h"
#include "order/clocks.h"
#include "order/timelines.h"

void event_record(CUevent event, const Timeline *timeline);
void event_wait(CUevent event, Timeline *timeline);
Moment event_moment(CUevent event);
bool event_is_shared(CUevent event);
void event_note_record(CUevent event, CUstream stream);
void event_note_wait(CUevent event, CUstream stream);
void event_forget(CUevent event);
CUresult event_after_sharing(CUresult status, const CUevent *event);
CUresult event_after_recording_all(CUresult status, CUevent event);
