// A GoogleTest suite for a library that allocates through three wrappers. Choose cases with --gtest_filter.
#include <gtest/gtest.h>
#include <signal.h>

#include <thread>

#include "common/app.h"

namespace solver {

void* raw_alloc(size_t bytes) {
  void* block = nullptr;
  MUST(hipMalloc(&block, bytes));
  return block;
}

void* pool_alloc(size_t bytes) { return bytes ? raw_alloc((bytes + 255) / 256 * 256) : nullptr; }

struct Buffer {
  void* data;
  explicit Buffer(size_t bytes) : data(pool_alloc(bytes)) {}
  ~Buffer() { MUST(hipFree(data)); }
};

Buffer* table() {
  static Buffer* table = new Buffer(256);
  return table;
}

Buffer* workspace(size_t bytes) { return new Buffer(bytes); }

bool look_up() { return table()->data != nullptr; }

// Only the run shows that these three are wrappers: their names say nothing.
SITE void* conjure(size_t bytes) {
  void* block = nullptr;
  MUST(hipMalloc(&block, bytes));
  return block;
}
SITE void* summon(size_t bytes) { return conjure(bytes); }
SITE void* provide(size_t bytes) { return summon(bytes); }

SITE void load_constants() { REQUIRE(provide(KiB)); }
SITE void sort(bool leaks) {
  void* block = provide(KiB / 2);
  if (!leaks) MUST(hipFree(block));
}

SITE void plan() {
  void* block = nullptr;
  MUST(hipMalloc(&block, KiB));
}

}  // namespace solver

TEST(Unnamed, Loads) { solver::load_constants(); }
TEST(Unnamed, Sorts) { solver::sort(false); }
TEST(Unnamed, SortsAndLeaks) { solver::sort(true); }

TEST(Plan, IsMade) { solver::plan(); }
TEST(Plan, IsMadeAgain) { solver::plan(); }

TEST(Table, IsMade) { EXPECT_TRUE(solver::table()); }
TEST(Table, IsUsed) { EXPECT_TRUE(solver::look_up()); }

TEST(Workspace, Small) { EXPECT_TRUE(solver::workspace(256)); }
TEST(Workspace, SmallAgain) { EXPECT_TRUE(solver::workspace(256)); }
TEST(Workspace, Twice) { EXPECT_TRUE(solver::workspace(256) && solver::workspace(256)); }
TEST(Workspace, Large) { EXPECT_TRUE(solver::workspace(512 * MiB)); }
TEST(Workspace, OnAThread) {
  std::printf("no line end");
  std::thread([] { EXPECT_TRUE(solver::workspace(KiB)); }).join();
}
TEST(Workspace, IsFreed) { delete solver::workspace(256); }

TEST(Shallow, Leaks) {
  void* block = nullptr;
  EXPECT_EQ(hipMalloc(&block, 4 * KiB), hipSuccess);
}

TEST(Misuse, None) {}
TEST(Misuse, FreesTwice) {
  void* block = solver::raw_alloc(KiB);
  EXPECT_EQ(hipFree(block), hipSuccess);
  EXPECT_NE(hipFree(block), hipSuccess);
}
TEST(Misuse, NoneAfter) {}

struct Sizes : testing::TestWithParam<int> {};
TEST_P(Sizes, Fit) {
  solver::Buffer* buffer = solver::workspace(KiB);
  ASSERT_NE(GetParam(), 2);
  if (GetParam() != 4500 && GetParam() != 4600) delete buffer;
}
INSTANTIATE_TEST_SUITE_P(All, Sizes, testing::Range(0, 5000));

TEST(Killed, WhileHolding) {
  solver::Buffer buffer(KiB);
  raise(SIGKILL);
}

TEST(DeathTest, InANewProcess) {
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  solver::Buffer buffer(KiB);
  EXPECT_DEATH(std::abort(), "");
  EXPECT_EXIT(std::exit(3), testing::ExitedWithCode(3), "");
}

TEST(DeathTest, InAFork) {
  auto die_holding = [] {
    solver::Buffer buffer(KiB);
    std::abort();
  };
  // Before and after the parent has started HIP.
  EXPECT_DEATH(die_holding(), "");
  solver::Buffer buffer(KiB);
  EXPECT_DEATH(std::abort(), "");
}
