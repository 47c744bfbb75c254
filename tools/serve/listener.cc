// Takes the place of httplib's own loop, whose fixed pool of threads idle clients would use up, and which can neither
// see a client leave nor drain.
#include "weft/tools/serve/listener.h"

#include <httplib.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <list>
#include <thread>

#include "weft/tools/console.h"
#include "weft/tools/serve/connection.h"

namespace weft::serve {
namespace {

constexpr std::chrono::milliseconds tick(20);

void turn_on(int socket, int level, int option) {
  const int on = 1;
  setsockopt(socket, level, option, &on, sizeof on);
}

/// For the threads that start from now on. At the usual 8 MiB, all clients would take 7 GiB of a limit on memory.
void shrink_stacks() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 20);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

struct Client {
  Client(int accepted, const ConnectionOptions& options) : socket(accepted) {
    turn_on(accepted, IPPROTO_TCP, TCP_NODELAY);
    thread = std::jthread([this, &options] {
      try {
        converse(socket.number, options, left);
      } catch (const std::exception& error) {
        tools::log_error(fmt::format("a connection failed: {}", error.what()));
      }
      done = true;
    });
  }

  Descriptor socket;
  std::stop_source left;
  std::atomic<bool> done = false;
  std::jthread thread;
};

/// Waits for at most a tick, and attends to the clients that have come or gone. Nobody comes if `door` is -1.
void attend(std::list<Client>& clients, int door, const ConnectionOptions& options) {
  std::erase_if(clients, [](const Client& client) { return client.done.load(); });
  std::array<pollfd, max_connections + 1> watched{{{clients.size() < max_connections ? door : -1, POLLIN}}};
  for (size_t i = 1; const Client& client : clients)
    watched[i++] = {client.left.stop_requested() ? -1 : client.socket.number, POLLRDHUP};
  if (poll(watched.data(), 1 + clients.size(), tick.count()) <= 0) return;

  for (size_t i = 1; Client & client : clients)
    if (watched[i++].revents) client.left.request_stop();
  if (!watched[0].revents) return;
  try {
    for (int socket = 0; clients.size() < max_connections; clients.emplace_back(socket, options)) {
      socket = accept4(door, nullptr, nullptr, SOCK_CLOEXEC);
      if (socket < 0 && (errno == EAGAIN || errno == ECONNABORTED)) return;
      if (socket < 0) throw std::system_error(errno, std::generic_category());
    }
  } catch (const std::exception& error) {  // Descriptors, threads or memory have run out, for now.
    tools::log(LogLevel::warning, fmt::format("cannot take a client: {}", error.what()));
    std::this_thread::sleep_for(10 * tick);
  }
}

}  // namespace

class Listener::Socket : public httplib::Server {
 public:
  ~Socket() override { close(number()); }
  int number() const { return svr_sock_; }
};

Listener::Listener(const std::string& host, int port) : socket_(std::make_unique<Socket>()), port_(port) {
  // httplib's choice, SO_REUSEPORT, would let two servers share a port without a word.
  socket_->set_socket_options([](int socket) { turn_on(socket, SOL_SOCKET, SO_REUSEADDR); });
  errno = 0;
  const bool bound = port ? socket_->bind_to_port(host, port) : (port_ = socket_->bind_to_any_port(host)) > 0;
  const bool cause_is_known = errno == EADDRINUSE || errno == EACCES;
  require(bound, "cannot listen on {}, port {}: {}", host, port,
          cause_is_known ? std::strerror(errno) : "that is no address of this machine");
  listen(socket_->number(), SOMAXCONN);  // httplib's backlog is 5.
  fcntl(socket_->number(), F_SETFL, O_NONBLOCK);
}

Listener::~Listener() = default;

void Listener::run(const Handler& handler, size_t max_body_bytes, const std::function<bool()>& should_stop) {
  const Descriptor drain_event(eventfd(0, EFD_CLOEXEC));
  ConnectionOptions options{handler, max_body_bytes, drain_event.number};
  shrink_stacks();
  std::list<Client> clients;
  while (!should_stop()) attend(clients, socket_->number(), options);

  socket_.reset();
  tools::log(LogLevel::info, "stopping once the requests in progress are answered");
  options.draining = true;
  eventfd_write(drain_event.number, 1);
  while (!clients.empty()) attend(clients, -1, options);
}

}  // namespace weft::serve
