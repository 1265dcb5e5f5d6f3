#include "kernels/image_bytes.h"

#include <elf.h>

#define WRAPPER_MAGIC 0x466243b1U
#define FATBIN_MAGIC 0xba55ed50U

enum { LINKED_WRAPPER = 2, CUBIN_ENTRY = 2, LARGEST_IMAGE = 0x7fffffff, MOST_OBJECTS = 1 << 16 };

// What the CUDA runtime gives the driver.
typedef struct {
    uint32_t magic, version;
    const void *fatbin;
    const void *const *objects;  // that it was linked from, and then null
} Wrapper;

typedef struct {
    uint32_t magic;
    uint16_t version, header_bytes;
    uint64_t entry_bytes;
} FatbinHeader;

typedef struct {
    uint16_t kind, version;
    uint32_t header_bytes;
    uint64_t payload_bytes;
    uint32_t unused[3], architecture;
} FatbinEntry;

#define READ(variable, source) copy_if_readable(&(variable), source, sizeof(variable))

static bool read_wrapper(const void *image, Wrapper *wrapper) {
    return READ(*wrapper, image) && wrapper->magic == WRAPPER_MAGIC;
}

static uint64_t elf_bytes(const uint8_t *image, const Elf64_Ehdr *header) {
    Elf64_Shdr first = {0};  // it holds the count, if the header has no room for it
    if (!header->e_shnum) READ(first, image + header->e_shoff);
    return larger(header->e_shoff + (header->e_shnum ?: first.sh_size) * header->e_shentsize,
                  header->e_phoff + (uint64_t)header->e_phnum * header->e_phentsize);
}

// Of an image that the driver has accepted. Empty if its size makes no sense.
Bytes image_extent(const void *image) {
    Wrapper wrapper;
    FatbinHeader fatbin;
    Elf64_Ehdr elf;
    if (read_wrapper(image, &wrapper)) image = wrapper.fatbin;
    uint64_t size;
    if (!READ(fatbin, image))
        size = 0;
    else if (fatbin.magic == FATBIN_MAGIC)
        size = fatbin.header_bytes + smaller(fatbin.entry_bytes, LARGEST_IMAGE);
    else if (!memcmp(&fatbin, ELFMAG, SELFMAG))
        size = READ(elf, image) ? elf_bytes(image, &elf) : 0;
    else
        size = strlen(image);
    bool ends_well = size && size < LARGEST_IMAGE && READ((char){0}, (char *)image + size - 1);
    return (Bytes){image, ends_well ? size : 0};
}

// Returns how many there are. The caller frees the list.
size_t image_objects(const void *image, Bytes **objects) {
    Wrapper wrapper;
    size_t count = 0;
    const void *object;
    *objects = NULL;
    if (!read_wrapper(image, &wrapper) || wrapper.version != LINKED_WRAPPER) return 0;
    for (; count < MOST_OBJECTS && READ(object, wrapper.objects + count) && object; count++) {
        *objects = resized(*objects, (count + 1) * sizeof **objects);
        (*objects)[count] = image_extent(object);
    }
    return count;
}

static void append_bytes(Bytes *message, const void *data, size_t size) {
    uint8_t *grown = resized((void *)message->data, message->size + size);
    bool copied = copy_if_readable(grown + message->size, data, size);
    *message = (Bytes){grown, message->size + (copied ? size : 0)};
}

// Libraries hold machine code for many GPUs, which need not travel. Fails for a damaged one.
static bool append_entries(Bytes *message, Bytes image, unsigned binary_version) {
    FatbinHeader header;
    if (image.size < sizeof header || !READ(header, image.data) || header.magic != FATBIN_MAGIC ||
        header.header_bytes != sizeof header)
        return false;
    size_t start = message->size, size;
    append_bytes(message, &header, sizeof header);
    for (size_t at = sizeof header; at < image.size; at += size) {
        FatbinEntry entry;
        if (image.size - at < sizeof entry || !READ(entry, image.data + at)) return false;
        size = entry.header_bytes + smaller(entry.payload_bytes, LARGEST_IMAGE);
        if (size < sizeof entry || size > image.size - at) return false;
        if (entry.kind != CUBIN_ENTRY || entry.architecture / 10 == binary_version / 10)
            append_bytes(message, image.data + at, size);
    }
    header.entry_bytes = message->size - start - sizeof header;
    memcpy((uint8_t *)message->data + start, &header, sizeof header);
    return true;
}

// Adds it to the payload of a MESSAGE_IMAGE.
void image_append(Bytes *message, Bytes image, unsigned binary_version) {
    uint64_t size = 0;
    *message = (Bytes){resized((void *)message->data, message->size + sizeof size),
                       message->size + sizeof size};
    size_t start = message->size;
    if (!append_entries(message, image, binary_version)) {
        message->size = start;
        append_bytes(message, image.data, image.size);
    }
    size = message->size - start;
    memcpy((uint8_t *)message->data + start - sizeof size, &size, sizeof size);
}
