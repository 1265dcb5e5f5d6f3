#include "kernels/images.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/driver.h"
#include "base/locks.h"
#include "base/session.h"
#include "kernels/image_bytes.h"

Map module_images, library_images;

static Bytes copy_of(Bytes bytes) {
    uint8_t *copy = resized(NULL, bytes.size);
    return (Bytes){copy, copy_if_readable(copy, bytes.data, bytes.size) ? bytes.size : 0};
}

// Under no lock, like the next. Unless it is `preserved`, the program may free its image as soon as
// the load returns.
Image *image_in_memory(const void *data, bool preserved) {
    Image *image = zeroed(sizeof *image);
    size_t objects = image_objects(data, &image->parts);
    image->part_count = objects + 1;
    image->parts = resized(image->parts, image->part_count * sizeof *image->parts);
    memmove(image->parts + 1, image->parts, objects * sizeof *image->parts);
    image->parts[0] = image_extent(data);
    image->owns_parts = !preserved;
    for (size_t i = 0; !preserved && i < image->part_count; i++)
        image->parts[i] = copy_of(image->parts[i]);
    return image;
}

Image *image_in_file(const char *path) {
    Image *image = zeroed(sizeof *image);
    *image = (Image){.parts = zeroed(sizeof(Bytes)), .part_count = 1, .owns_parts = true};
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (file < 0) return image;
    size_t size = fstat(file, &status) ? 0 : status.st_size;
    void *data = resized(NULL, size);
    *image->parts = (Bytes){data, read(file, data, size) == (ssize_t)size ? size : 0};
    close(file);
    return image;
}

// Kernels that were forgotten may still point to the rest of it.
void image_empty(Image *image) {
    for (size_t i = 0; image->owns_parts && i < image->part_count; i++)
        free((void *)image->parts[i].data);
    free(image->parts);
    map_clear(&image->kernels_taken);
    map_clear(&image->ids);
    *image = (Image){0};
}

void images_lose_context(CUcontext context) {
    FOR_ENTRIES(entry, module_images) {
        if (((Image *)entry->value)->context != context) continue;
        image_empty((Image *)entry->value);
        entry->value = 0;
    }
}

bool image_is_unloading(const Image *image) { return image && image->is_unloading; }

static uint64_t name_key(const char *kernel) { return hash_bytes(1, kernel, strlen(kernel)); }

Image *image_of(CUmodule module, CUfunction portable, const char *kernel) {
    CUlibrary library;
    if (portable && !driver.cuKernelGetLibrary(&library, portable))
        return (Image *)map_get(&library_images, (uintptr_t)library);
    Image *image = (Image *)map_get(&module_images, (uintptr_t)module);
    if (image) return image;
    // Asking a library for its module loads it, so only those that may hold the kernel are asked.
    FOR_ENTRIES(entry, library_images) {
        image = (Image *)entry->value;
        CUmodule its_module;
        if ((image->all_taken || map_get(&image->kernels_taken, name_key(kernel))) &&
            !driver.cuLibraryGetModule(&its_module, (CUlibrary)entry->key) && its_module == module)
            return image;
    }
    return NULL;
}

// Sends the image if the compiler does not have it yet, and gives the lock up meanwhile.
bool image_describe(Image *image, CompileRequest *request) {
    uint64_t key = request->binary_version + 1, id = map_get(&image->ids, key);
    if (!id) {
        Bytes message = {0};
        for (size_t i = 0; i < image->part_count; i++)
            image_append(&message, image->parts[i], request->binary_version);
        UNLOCKED(launch_lock);
        size_t size;
        uint64_t *answer = session_compile(MESSAGE_IMAGE, message.data, message.size, &size);
        id = size == sizeof id ? *answer : 0;
        free(answer);
        free((void *)message.data);
    }
    map_set(&image->ids, key, id);
    request->image = id;
    request->jit_level = image->jit_level;
    request->jit_debug = image->jit_debug;
    return id;
}

// Under no lock. A null name stands for any of the library's kernels.
CUresult images_note_taken(CUlibrary library, const char *kernel) {
    LOCKED(launch_lock);
    Image *image = (Image *)map_get(&library_images, (uintptr_t)library);
    if (image && kernel) map_set(&image->kernels_taken, name_key(kernel), true);
    if (image && !kernel) image->all_taken = true;
    return CUDA_SUCCESS;
}
