// Tells the shim of each block that PyTorch's caching allocator hands out or takes back.
// It runs under the allocator's lock, so it must never take the GIL.
#include <c10/cuda/CUDACachingAllocator.h>

namespace {

namespace caching = c10::cuda::CUDACachingAllocator;

constexpr uint64_t kGranule = 512;  // every block is a multiple of this

// While a pool is put back as it was, its blocks are announced with their rounded sizes.
thread_local bool is_restoring;

// A private pool may serve CUDA graphs, whose users rightly keep tensors in its free blocks.
bool is_private(const c10::MempoolId_t& id) { return id.first != 0 || id.second != 0; }

struct Pool {
  uint32_t number;
  void (*declare)(uint32_t pool, uint64_t address, uint64_t size, uint64_t extent);
  void (*declare_private)(uint32_t pool, uint64_t address, uint64_t size, uint64_t extent,
                          bool is_rounded);
  void (*release)(uint32_t pool, uint64_t address);
  void (*mark_segment)(uint64_t address, uint64_t size);

  void add(uint64_t address, uint64_t size, const c10::MempoolId_t& id) const {
    const uint64_t extent = (size + kGranule - 1) / kGranule * kGranule;
    if (is_private(id)) return declare_private(number, address, size, extent, is_restoring);
    declare(number, address, size, extent);
  }
};

void follow(const Pool& pool, const caching::TraceEntry& entry) {
  switch (entry.action_) {
    case caching::TraceEntry::ALLOC:
      return pool.add(entry.addr_, entry.size_, entry.mempool_);
    case caching::TraceEntry::FREE_REQUESTED:
      return pool.release(pool.number, entry.addr_);
    case caching::TraceEntry::SEGMENT_ALLOC:
    case caching::TraceEntry::SEGMENT_MAP:
      return pool.mark_segment(entry.addr_, entry.size_);
    default:
      return;
  }
}

// C++ code may have made tensors before Python first used CUDA.
void catch_up(const Pool& pool) {
  const auto snapshot = caching::snapshot();
  for (const auto& segment : snapshot.segments) {
    uint64_t address = segment.address;
    pool.mark_segment(address, segment.total_size);
    for (const auto& block : segment.blocks) {
      if (block.allocated) pool.add(address, block.requested_size, segment.owner_private_pool_id);
      address += block.size;
    }
  }
}

}  // namespace

extern "C" __attribute__((visibility("default"))) void cucatch_torch_restores(bool restores) {
  is_restoring = restores;
}

// Returns null, or why it could not attach.
extern "C" __attribute__((visibility("default"))) const char* cucatch_track_torch(
    uint32_t number, decltype(Pool::declare) declare, decltype(Pool::declare_private) declare_private,
    decltype(Pool::release) release, decltype(Pool::mark_segment) mark_segment) {
  static std::string problem;
  const Pool pool{number, declare, declare_private, release, mark_segment};
  try {
    caching::attachAllocatorTraceTracker([pool](const auto& entry) { follow(pool, entry); });
    catch_up(pool);
    return nullptr;
  } catch (const std::exception& error) {
    problem = error.what();
    return problem.c_str();
  }
}
