// Every allocation, free and launch looks here, mostly with cold caches. So the pieces lie in order
// in short arrays, rather than in a tree.
#include "table/ranges.h"

#include "base/map.h"
#include "table/entries.h"

enum { LEAF_PIECES = 32, KNOWN_STARTS = 1 << 12 };

typedef struct {
    size_t count;  // never 0
    Piece pieces[LEAF_PIECES];
} Leaf;

static struct LeafEntry {
    uint64_t end;  // of its last piece
    Leaf *leaf;
} *leaves;
static size_t leaf_count;

typedef struct {
    size_t leaf, at;
} Place;

// Most pointers are to where a piece starts, and this answers those without a search.
static struct KnownStart {
    uint64_t address;
    uint32_t allocation;
} known_starts[KNOWN_STARTS];

static struct KnownStart *known_start(uint64_t address) {
    return &known_starts[hash_word(0, address) % KNOWN_STARTS];
}

static Piece *piece_at(Place place) {
    return place.leaf < leaf_count ? &leaves[place.leaf].leaf->pieces[place.at] : NULL;
}

// Of `count` items in order, how many end at or below an address. It has no branch to mispredict.
#define COUNT_BELOW(items, count, address)                                    \
    ({                                                                        \
        size_t low = 0, left = count;                                         \
        for (; left > 1; left -= left / 2)                                    \
            low += (items)[low + left / 2 - 1].end <= address ? left / 2 : 0; \
        low + (left && (items)[low].end <= address);                          \
    })

// That of the first piece to end above an address.
static Place seek(uint64_t address) {
    static Place last;  // an allocation or a free asks for one piece, and the next, several times
    const Leaf *leaf = last.leaf < leaf_count ? leaves[last.leaf].leaf : NULL;
    for (size_t at = last.at; leaf && at < smaller(last.at + 2, leaf->count); at++)
        if (leaf->pieces[at].start <= address && address < leaf->pieces[at].end)
            return (Place){last.leaf, at};
    last = (Place){COUNT_BELOW(leaves, leaf_count, address), 0};
    if (last.leaf == leaf_count) return last;
    leaf = leaves[last.leaf].leaf;
    last.at = COUNT_BELOW(leaf->pieces, leaf->count, address);
    return last;
}

static void note_end(size_t index) {
    const Leaf *leaf = leaves[index].leaf;
    leaves[index].end = leaf->pieces[leaf->count - 1].end;
}

static Leaf *add_leaf(size_t index) {
    leaves = resized(leaves, ++leaf_count * sizeof *leaves);
    memmove(leaves + index + 1, leaves + index, (leaf_count - 1 - index) * sizeof *leaves);
    return leaves[index].leaf = zeroed(sizeof(Leaf));
}

static void split_leaf(size_t index) {
    Leaf *lower = leaves[index].leaf, *upper = add_leaf(index + 1);
    lower->count = upper->count = LEAF_PIECES / 2;
    memcpy(upper->pieces, lower->pieces + lower->count, upper->count * sizeof(Piece));
    note_end(index);
    note_end(index + 1);
}

// Where there is no other.
static void insert_piece(Piece piece) {
    allocation_hold(piece.allocation);
    Place place = seek(piece.start);
    if (!leaf_count)
        add_leaf(0);
    else if (place.leaf == leaf_count)
        place = (Place){leaf_count - 1, leaves[leaf_count - 1].leaf->count};
    Leaf *leaf = leaves[place.leaf].leaf;
    Piece *at = leaf->pieces + place.at;
    memmove(at + 1, at, (leaf->count++ - place.at) * sizeof piece);
    *at = piece;
    note_end(place.leaf);
    if (leaf->count == LEAF_PIECES) split_leaf(place.leaf);
}

static void remove_piece(Place place) {
    Leaf *leaf = leaves[place.leaf].leaf;
    Piece *at = leaf->pieces + place.at;
    memmove(at, at + 1, (--leaf->count - place.at) * sizeof *at);
    if (leaf->count) {
        note_end(place.leaf);
    } else {
        free(leaf);
        struct LeafEntry *entry = leaves + place.leaf;
        memmove(entry, entry + 1, (--leaf_count - place.leaf) * sizeof *entry);
    }
}

// From the start of the first piece to the end of the last.
Piece ranges_hull(void) {
    if (!leaf_count) return (Piece){0};
    return (Piece){leaves[0].leaf->pieces[0].start, leaves[leaf_count - 1].end, NO_ENTRY};
}

uint32_t ranges_owner(uint64_t address) {
    struct KnownStart *known = known_start(address);
    if (known->address == address) return known->allocation;
    const Piece *piece = piece_at(seek(address));
    if (!piece || piece->start > address) return NO_ENTRY;
    if (piece->start == address) *known = (struct KnownStart){address, piece->allocation};
    return piece->allocation;
}

// The lowest piece that overlaps [start, end).
bool ranges_first(uint64_t start, uint64_t end, Piece *found) {
    const Piece *piece = start < end ? piece_at(seek(start)) : NULL;
    if (!piece || piece->start >= end) return false;
    *found = *piece;
    return true;
}

// Clears a range until a whole piece has gone, whose hold passes to the caller. Returns false once
// the range is empty.
bool ranges_cut(uint64_t start, uint64_t end, uint32_t *removed) {
    for (;;) {
        Place place = seek(start);
        Piece *piece = piece_at(place);
        if (!piece || piece->start >= end) return false;
        Piece old = *piece;
        if (old.start >= start) *known_start(old.start) = (struct KnownStart){0};
        if (old.start < start) {
            piece->end = start;
            note_end(place.leaf);
            if (old.end > end) insert_piece((Piece){end, old.end, old.allocation});
        } else if (old.end > end) {
            piece->start = end;
        } else {
            remove_piece(place);
            *removed = old.allocation;
            return true;
        }
    }
}

// Where there is no other. The piece holds its allocation.
void ranges_insert(Piece piece) {
    insert_piece(piece);
    *known_start(piece.start) = (struct KnownStart){piece.start, piece.allocation};
}

// If a piece has just these bounds, as when a pool hands a block out again, it trades allocations
// and holds with the caller.
bool ranges_swap(uint64_t start, uint64_t end, uint32_t *index) {
    Piece *same = piece_at(seek(start));
    if (!same || same->start != start || same->end != end) return false;
    uint32_t old = same->allocation;
    same->allocation = *index;
    *known_start(start) = (struct KnownStart){start, *index};
    *index = old;
    return true;
}

size_t ranges_most_pieces(void) { return leaf_count * LEAF_PIECES; }
