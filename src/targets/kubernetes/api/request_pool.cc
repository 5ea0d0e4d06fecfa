#include "targets/kubernetes/api/request_pool.h"

#include <atomic>
#include <condition_variable>
#include <deque>

namespace covey {

struct RequestPool::Shared : std::enable_shared_from_this<Shared> {
  SharedCluster cluster;
  Mailbox::Sender post;
  int spare_threads = 0;
  size_t idle_threads = 0;
  std::atomic<bool> stopped = false;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::pair<Work, Done>> waiting;

  void serve() {
    KubeApi api(cluster);
    for (std::unique_lock lock(mutex);; lock.lock()) {
      ++idle_threads;
      changed.wait(lock, [this] { return stopped || !waiting.empty(); });
      --idle_threads;
      if (stopped) return;
      auto next = std::move(waiting.front());
      waiting.pop_front();
      lock.unlock();
      const Result result = carry_out(next.first, api);
      if (!next.second) continue;
      post([self = shared_from_this(), done = std::move(next.second), result] {
        if (!self->stopped) done(result);
      });
    }
  }

  static Result carry_out(const Work& work, KubeApi& api) {
    try {
      work(api);
      return {};
    } catch (const KubeError& error) {
      return {error.what(), error.status()};
    } catch (const std::exception& error) {
      return {error.what()};
    }
  }
};

RequestPool::RequestPool(SharedCluster cluster, Mailbox::Sender post, int most_threads)
    : shared_(std::make_shared<Shared>()) {
  shared_->cluster = std::move(cluster);
  shared_->post = std::move(post);
  shared_->spare_threads = most_threads;
}

RequestPool::~RequestPool() {
  const std::scoped_lock lock(shared_->mutex);
  shared_->stopped = true;
  shared_->changed.notify_all();
}

void RequestPool::add(Work work, Done done) {
  const std::scoped_lock lock(shared_->mutex);
  shared_->waiting.emplace_back(std::move(work), std::move(done));
  shared_->changed.notify_one();
  if (shared_->waiting.size() <= shared_->idle_threads || shared_->spare_threads == 0) return;
  --shared_->spare_threads;
  start_thread([shared = shared_] { shared->serve(); });
}

}  // namespace covey
