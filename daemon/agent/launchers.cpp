#include "daemon/agent/launchers.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>

#include "daemon/io/files.h"
#include "daemon/io/unix_socket.h"
#include "daemon/wire/codec.h"
#include "daemon/wire/envelopes.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t unnamed_limit = 256;

// Sets the options up to run as that user, unless we already are.
Result<uid_t> switch_user(const std::string& name, SpawnOptions& options) {
  if (name.empty()) return ::geteuid();
  const passwd* user = ::getpwnam(name.c_str());
  if (user == nullptr) return fail("the job's account " + name + " does not exist on this node");
  if (user->pw_uid == ::geteuid()) return user->pw_uid;
  // The agent's own environment is not for other users to see.
  const Environment own = current_environment();
  Environment environment{
      {"HOME", user->pw_dir}, {"USER", name}, {"LOGNAME", name}, {"SHELL", user->pw_shell}};
  for (const char* shared : {"PATH", "LANG", "LD_LIBRARY_PATH", "TZ"}) {
    if (own.contains(shared)) environment[shared] = own.at(shared);
  }
  options.environment = std::move(environment);
  Account account{user->pw_uid, user->pw_gid, std::vector<gid_t>(NGROUPS_MAX)};
  int count = NGROUPS_MAX;
  ::getgrouplist(name.c_str(), account.gid, account.groups.data(), &count);
  account.groups.resize(count);
  options.account = account;
  return account.uid;
}

// A new folder that only the job's user can read, and the replica's log in it.
Result<Fd> create_logs(const fs::path& folder, uid_t owner) {
  if (::mkdir(folder.c_str(), 0700) != 0) return fail_errno("cannot create " + folder.string());
  auto log = open_file(folder / "output.log", O_WRONLY | O_CREAT | O_EXCL | O_APPEND);
  if (log && (::fchown(log->get(), owner, -1) != 0 || ::chown(folder.c_str(), owner, -1) != 0)) {
    return fail_errno("cannot hand over " + folder.string());
  }
  return log;
}

std::string boot_id() { return read_file("/proc/sys/kernel/random/boot_id").value_or(""); }

}  // namespace

bool is_instance_id(std::string_view text) {
  return !text.empty() && text.size() <= 64 &&
         text.find_first_not_of("0123456789abcdef-") == std::string_view::npos;
}

Launchers::Launchers(EventLoop& loop, Options options, std::function<void(agent::Event)> notify)
    : loop_(loop), options_(std::move(options)), notify_(std::move(notify)) {}

Result<> Launchers::open() {
  std::error_code error;
  fs::create_directories(options_.state_directory / "logs", error);
  fs::create_directories(options_.state_directory / "instances", error);
  if (error) return fail_errno("cannot write in " + options_.state_directory.string(), error.value());
  for (const auto& folder : fs::directory_iterator(options_.state_directory / "instances", error))
    adopt(folder);
  return listen_unix(options_.state_directory / "agent.sock").map([this](Fd&& listener) {
    listener_ = std::move(listener);
    accepting_ = loop_.on_readable(listener_.get(), [this] { accept(); });
  });
}

void Launchers::adopt(const fs::path& folder) {
  const std::string instance = folder.filename();
  const auto record =
      read_file(folder / "launcher.json").and_then(decode_text<LauncherRecord>).value_or(LauncherRecord{});
  auto keeper = find_recorded_process(folder / "pid");
  const bool alive = keeper && record.boot == boot_id();
  notify_(agent::LauncherFound{instance, record.job, record.chips, alive, record.job_name});
  if (alive) watch(instance, std::move(*keeper), record.uid);
}

void Launchers::perform(const agent::StartLauncher& start) {
  if (const auto started = this->start(start.order); !started)
    notify_(agent::LauncherEnded{start.order.instance, started.error()});
}

Result<> Launchers::start(const InstanceOrder& order) {
  if (!is_instance_id(order.instance)) return fail("the instance id is malformed");
  const fs::path& state = options_.state_directory;
  const fs::path logs = options_.embedded ? "" : state / "logs" / order.instance;
  SpawnOptions options{.arguments = {program_directory() / "npuward-launcher", order.instance,
                                     state / "agent.sock", options_.address, logs},
                       .directory = "/",
                       .descriptors = {{0, 0}, {1, 1}, {2, 2}},
                       .new_session = true};
  const auto uid = switch_user(order.launch.run_as, options);
  if (!uid) return fail(uid.error());
  const auto log = options_.embedded ? Fd() : create_logs(logs, *uid);
  if (!log) return fail(log.error());
  if (options_.embedded) {
    options.arguments.emplace_back("--tied");
  } else {
    options.descriptors = {{1, log->get()}, {2, log->get()}};
  }

  const fs::path folder = state / "instances" / order.instance;
  ::mkdir(folder.c_str(), 0755);
  // Not synced: after a power cut no launcher is left to find.
  auto keeper =
      replace_file(
          folder / "launcher.json",
          encode_text(LauncherRecord{order.job, order.launch.chips, *uid, boot_id(), order.job_name}), 0644,
          Durability::none)
          .and_then([&] { return spawn(options); });
  if (!keeper) return fail(keeper.error());
  // It does nothing before its first order, so one that we fail to record never runs anything.
  if (!record_process(folder / "pid", *keeper)) keeper->signal(SIGHUP);
  watch(order.instance, std::move(*keeper), *uid);
  return {};
}

void Launchers::watch(const std::string& instance, Process keeper, uid_t uid) {
  Launcher& launcher = alive_.emplace(instance, Launcher{std::move(keeper), uid}).first->second;
  launcher.exit = loop_.on_readable(launcher.keeper.exit_fd(), [this, instance] { on_exit(instance); });
}

void Launchers::on_exit(const std::string& instance) {
  const auto entry = alive_.extract(instance);
  std::string how = "its launcher ended";
  if (auto status = entry.mapped().keeper.reap()) {
    // The keeper passes on a signal that ended the launcher as a shell would.
    if (WIFEXITED(*status) && WEXITSTATUS(*status) > 128) status = WEXITSTATUS(*status) - 128;
    how += " with " + describe_exit(*status);
  }
  notify_(agent::LauncherEnded{instance, how});
}

void Launchers::accept() {
  Fd socket = accept_connection(listener_.get());
  if (!socket) return;
  const ucred peer = peer_of(socket.get());
  const int connection = ++connections_;
  if (unnamed_.size() >= unnamed_limit) unnamed_.erase(unnamed_.begin());
  unnamed_[connection] = Channel::open(
      loop_, std::move(socket),
      {[this, connection, peer](std::string_view bytes) { on_message(connection, peer, bytes); },
       [this, connection] { unnamed_.erase(connection); }});
}

void Launchers::on_message(int connection, const ucred& peer, std::string_view bytes) {
  auto status = decode<InstanceStatus>(bytes);
  auto newcomer = unnamed_.extract(connection);
  const auto found = status ? alive_.find(status->instance) : alive_.end();
  if (found == alive_.end()) {
    // A launcher that an earlier agent started but never recorded would otherwise wait for ever.
    if (newcomer && status)
      newcomer.mapped()->send(
          encode(InstanceOrder{.revision = status->revision + 1, .directive = {.goal = Goal::release}}));
    return;
  }
  Launcher& launcher = found->second;
  if (newcomer) {
    const auto stat = process_stat(peer.pid);
    if (peer.uid != launcher.uid || stat.size() <= 4 || stat[4] != std::to_string(launcher.keeper.pid()))
      return;
    launcher.channel = std::move(newcomer.mapped());
    launcher.connection = connection;
  }
  if (launcher.connection != connection) return;
  spdlog::debug("{} is {} in generation {}, with {} rank(s)", status->instance, name_of(status->phase),
                status->generation, status->ranks.size());
  notify_(std::move(*status));
}

void Launchers::perform(const InstanceOrder& order) {
  const auto found = alive_.find(order.instance);
  if (found != alive_.end() && found->second.channel) found->second.channel->send(encode(order));
}

void Launchers::perform(const agent::KillLauncher& kill) {
  const auto found = alive_.find(kill.instance);
  if (found == alive_.end()) return;
  found->second.keeper.signal(SIGHUP);
  found->second.keeper.signal(SIGCONT);
}

void Launchers::perform(const agent::ForgetLauncher& forget) const {
  std::error_code ignored;
  if (is_instance_id(forget.instance))
    fs::remove_all(options_.state_directory / "instances" / forget.instance, ignored);
}

}  // namespace npuward
