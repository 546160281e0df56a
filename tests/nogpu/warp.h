// Enough of CUDA for g++ to run a generated kernel. The lanes of a warp are coroutines that take
// turns between barriers, so shuffles work and a lane that misses a barrier aborts the launch.
#include <cassert>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <functional>
#include <math.h>
#include <tuple>
#include <ucontext.h>

#define __device__
#define __host__
#define __global__
#define __forceinline__ inline
#define CUPY_JIT_MODE
#define CUDART_NAN NAN
#define CUDART_INF INFINITY
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll

struct dim3 { unsigned x, y, z; };
static dim3 threadIdx, blockIdx, blockDim, gridDim;
static const int warpSize = 32;
static int __float_as_int(float x) { int i; std::memcpy(&i, &x, 4); return i; }
template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
template <class T> T atomicAdd(T* at, T by) { T was = *at; *at = was + by; return was; }

namespace warp {
static ucontext_t scheduler, lanes[32];
static char stacks[32][1 << 16];
static bool finished[32];
static unsigned long long mailbox[2][32];
static unsigned turn;
static std::function<void()> body;

static void enter() { body(); finished[threadIdx.x % 32] = true; }
static void wait() { swapcontext(&lanes[threadIdx.x % 32], &scheduler); }

static bool run(unsigned first) {
  for (int lane = 0; lane < 32; lane++) {
    getcontext(&lanes[lane]);
    lanes[lane].uc_stack = {stacks[lane], 0, sizeof stacks[lane]};
    lanes[lane].uc_link = &scheduler;
    makecontext(&lanes[lane], enter, 0);
    finished[lane] = false;
  }
  for (int done = 0; done == 0; turn++) {
    for (int k = 0; k < 32; k++) {
      int lane = turn % 3 ? k : 31 - k;  // a race shows when the order changes
      threadIdx.x = first + lane;
      swapcontext(&scheduler, &lanes[lane]);
      done += finished[lane];
    }
    if (done % 32) return false;
  }
  return true;
}

static bool launch(unsigned blocks, unsigned threads, bool team, std::function<void()> kernel) {
  gridDim.x = blocks, blockDim.x = threads, body = kernel;
  for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
    for (unsigned first = 0; first < threads; first += team ? 32 : 1) {
      threadIdx.x = first;
      if (!team) kernel();
      else if (!run(first)) return false;
    }
  return true;
}
}  // namespace warp

static void __syncwarp(unsigned = ~0u) { warp::wait(); }
template <class T> T __shfl_xor_sync(unsigned, T value, int mask, int = 32) {
  unsigned long long* box = warp::mailbox[warp::turn % 2];
  std::memcpy(&box[threadIdx.x % 32], &value, sizeof value);
  warp::wait();
  std::memcpy(&value, &box[(threadIdx.x % 32) ^ mask], sizeof value);
  return value;
}

#include <cupy/carray.cuh>
