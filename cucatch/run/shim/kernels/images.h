// Keeps the image of each module and library that the program loads, until a kernel of it is
// launched and the compiler needs it. The driver gets every image just as the program gave it.
// Replacing a module as it loads would break cuFFT. Under launch_lock.
#pragma once
#include "base/basics.h"
#include "base/driver_api.h"
#include "base/map.h"

typedef struct {
    Bytes *parts;  // the image, and then the objects that it was linked from
    size_t part_count;
    bool owns_parts;
    uint32_t jit_level, jit_debug;
    CUcontext context;  // a module's; a library belongs to none
    Map kernels_taken;  // a library's, by the hashes of their names
    bool all_taken;
    bool is_unloading;
    Map ids;  // the compiler's, by binary version plus one
} Image;

extern Map module_images, library_images;  // by handle
Image *image_in_memory(const void *data, bool preserved);
Image *image_in_file(const char *path);
void image_empty(Image *image);
void images_lose_context(CUcontext context);
bool image_is_unloading(const Image *image);
Image *image_of(CUmodule module, CUfunction portable, const char *kernel);
bool image_describe(Image *image, CompileRequest *request);
CUresult images_note_taken(CUlibrary library, const char *kernel);
