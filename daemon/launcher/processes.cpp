#include "daemon/launcher/processes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "daemon/io/files.h"
#include "daemon/io/unix_socket.h"
#include "daemon/launcher/command_setup.h"
#include "daemon/launcher/python.h"
#include "daemon/wire/codec.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;
using launcher::Key;

// Above what shell scripts use for their own redirections.
constexpr int rank_socket_number = 10;
constexpr int stash_number = 11;
constexpr std::int64_t tail_size = 12288;
// A pump needs microseconds to catch up, unless its log is stuck or something else keeps writing.
constexpr Duration last_words_patience = 250ms;

Fd duplicate(int descriptor) { return Fd(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0)); }

Fd open_log(const fs::path& log) { return open_file(log, O_WRONLY | O_CREAT | O_APPEND).value_or(Fd()); }

std::int64_t size_of(const fs::path& file) {
  std::error_code error;
  const auto size = fs::file_size(file, error);
  return error ? 0 : static_cast<std::int64_t>(size);
}

std::string read_tail(const fs::path& file, std::int64_t not_before) {
  const auto fd = open_file(file, O_RDONLY);
  std::string tail(tail_size, '\0');
  const std::int64_t start = std::max(not_before, size_of(file) - tail_size);
  tail.resize(fd ? std::max<ssize_t>(::pread(fd->get(), tail.data(), tail.size(), start), 0) : 0);
  return start > not_before ? tail.substr(tail.find('\n') + 1) : tail;
}

}  // namespace

Processes::Processes(EventLoop& loop, Options options, const CallerLink& caller,
                     std::function<void(launcher::Event)> notify)
    : loop_(loop), options_(std::move(options)), caller_(caller), notify_(std::move(notify)) {}

Processes::Entry& Processes::watch(Key key, Process process) {
  Entry& entry = entries_.emplace(key, Entry{std::move(process)}).first->second;
  entry.exit = loop_.on_readable(entry.process.exit_fd(), [this, key] { on_exit(key); });
  return entry;
}

Processes::Entry* Processes::start(Key key, SpawnOptions options) {
  options.new_session = true;
  options.signal_when_we_die = SIGKILL;
  auto process = spawn(options);
  if (!process) {
    fail_to_start(key, process.error());
    return nullptr;
  }
  notify_(launcher::Started{key, process->pid()});
  return &watch(key, std::move(*process));
}

void Processes::fail_to_start(Key key, const std::string& why) {
  notify_(launcher::Exited{
      key, launcher::ExitStatus{.code = 127, .text = "an error: " + why, .never_started = true}});
}

void Processes::perform(const launcher::StartCommand& start) {
  auto options = prepare_command(start, options_.log_directory, options_.hand_over_address);
  if (!options) return fail_to_start(start.key, options.error());
  const fs::path log = options_.log_directory / "output.log";
  attempt_log_start_ = size_of(log);
  log_copies_ = start.launch.log_copies.empty() ? "" : options->directory / fs::path(start.launch.log_copies);
  secrets_ = start.launch.secrets;
  options->descriptors = {{1, 1}, {2, 2}};
  Fd pumped;
  if (options_.in_pod || !log_copies_.empty() || !secrets_.empty()) {
    auto pipe = make_pipe();
    if (!pipe) return fail_to_start(start.key, pipe.error());
    pumped = std::move(pipe->write);
    options->descriptors = {{1, pumped.get()}, {2, pumped.get()}};
    std::vector<Fd> logs;
    logs.push_back(duplicate(STDOUT_FILENO));
    if (options_.in_pod) logs.push_back(open_log(log));
    if (!log_copies_.empty())
      logs.push_back(open_log(log_copies_ / ("replica-" + std::to_string(start.replica) + ".log")));
    command_pump_ = pump(std::move(pipe->read), std::move(logs), Fd());
  }
  if (Entry* entry = this->start(start.key, *options)) {
    entry->log = log;
    entry->log_start = attempt_log_start_;
  }
}

void Processes::perform(const launcher::WriteFiles& write) const {
  for (const MemberFile& file : write.files) {
    const auto written =
        replace_file(options_.log_directory / file.name, file.content, 0644, Durability::none);
    if (!written) notify_(launcher::StopRequested{written.error()});
  }
}

std::shared_ptr<OutputPump> Processes::pump(Fd source, std::vector<Fd> logs, Fd output) {
  std::erase_if(pumps_, [](const auto& pump) { return pump->has_ended(); });
  return pumps_.emplace_back(
      OutputPump::start(std::move(source), std::move(logs), std::move(output), SecretStream(secrets_)));
}

void Processes::perform(const launcher::StartRank& start) {
  const RankCommand& command = start.command;
  auto sockets = make_socket_pair();
  auto out = make_pipe();
  auto err = make_pipe();
  if (!sockets || !out || !err) return fail_to_start(start.key, "out of file descriptors");

  Environment environment = command.environment;
  environment["NPUWARD_RANK_FD"] = std::to_string(rank_socket_number);
  environment["NPUWARD_STASH_FD"] = std::to_string(stash_number);
  add_library_path(environment);
  std::vector<std::string> arguments;
  if (!command.python.empty()) arguments = boot_command(command.python, "rank.py");
  arguments.insert(arguments.end(), command.arguments.begin(), command.arguments.end());
  const fs::path logs =
      command.log_directory.empty() ? options_.log_directory : fs::path(command.log_directory);
  // Only a terminal is written to directly, since programs draw on it.
  const bool is_direct = logs.empty() && ::isatty(STDOUT_FILENO) == 1;
  const std::map<int, int> descriptors{{0, caller_.standard_descriptor(0)},
                                       {1, is_direct ? 1 : out->write.get()},
                                       {2, is_direct ? 2 : err->write.get()},
                                       {rank_socket_number, sockets->second.get()},
                                       {stash_number, stash(start.local_rank)}};
  Entry* entry = this->start(start.key, {arguments, environment, command.directory, descriptors});
  if (entry == nullptr) return;
  entry->is_standby = entry->leads_group = true;
  entry->log = logs;
  entry->unread_output.push_back(std::move(out->read));
  entry->unread_output.push_back(std::move(err->read));
  const auto on_message = [this, key = start.key](std::string_view text) {
    if (auto report = decode_text<rank::Report>(text)) notify_(launcher::RankSaid{key, std::move(*report)});
  };
  entry->channel = Channel::open(loop_, std::move(sockets->first), {on_message});
}

void Processes::perform(const launcher::AdoptRank& adopt) {
  const auto found = entries_.find(adopt.key);
  if (found == entries_.end()) return;
  Entry& entry = found->second;
  entry.is_standby = false;
  auto streams = std::exchange(entry.unread_output, {});
  std::vector<fs::path> logs;
  if (!entry.log.empty()) logs.push_back(entry.log /= "rank-" + std::to_string(adopt.rank) + ".log");
  entry.log_start = size_of(entry.log);
  if (!log_copies_.empty()) logs.push_back(log_copies_ / entry.log.filename());
  for (const int stream : {1, 2}) {
    std::vector<Fd> files;
    std::ranges::transform(logs, std::back_inserter(files), open_log);
    pump(std::move(streams.at(stream - 1)), std::move(files), duplicate(caller_.standard_descriptor(stream)));
  }
}

void Processes::perform(const launcher::TellRank& tell) {
  if (const auto found = entries_.find(tell.key); found != entries_.end())
    found->second.channel->send(encode_text(tell.order));
}

void Processes::perform(const launcher::Track& track) {
  auto process = Process::open(track.pid);
  if (!process || process_start_ticks(track.pid).value_or(track.start_ticks) != track.start_ticks) {
    return notify_(launcher::Exited{track.key});
  }
  Entry& entry = watch(track.key, std::move(*process));
  entry.log = options_.log_directory / "output.log";
  entry.log_start = attempt_log_start_;
  entry.log_when_tracked = size_of(entry.log);
}

void Processes::perform(const launcher::Signal& signal) {
  if (const auto found = entries_.find(signal.key); found != entries_.end())
    found->second.process.signal(signal.number);
}

void Processes::perform(const launcher::EmptyStashes& /*empty*/) {
  for (const auto& [local_rank, stash] : stashes_) std::ignore = ::ftruncate(stash.get(), 0);
}

int Processes::stash(int local_rank) {
  Fd& stash = stashes_[local_rank];
  if (!stash) stash = Fd(::memfd_create("npuward-stash", MFD_CLOEXEC));
  return stash.get();
}

void Processes::on_exit(Key key) {
  auto node = entries_.extract(key);
  if (!node) return;
  const Entry& entry = node.mapped();
  // Its last words come before the news of its death.
  if (entry.channel) entry.channel->receive();
  const auto wait_status = entry.process.peek_status();
  // A dead rank's data loaders would hold its device and sockets. Until it is reaped, the group is surely its
  // own.
  if (entry.leads_group && wait_status && WIFSIGNALED(*wait_status)) ::kill(-entry.process.pid(), SIGKILL);
  launcher::Exited exited{key};
  const auto reaped = entry.process.reap();
  if (const auto status = reaped ? reaped : wait_status) {
    exited.status = {.code = WIFEXITED(*status) ? WEXITSTATUS(*status) : 0,
                     .signal = WIFSIGNALED(*status) ? WTERMSIG(*status) : 0,
                     .text = describe_exit(*status)};
  }
  if (exited.status && !exited.status->is_success() ? !entry.is_standby : !entry.leads_group) {
    if (command_pump_ && !entry.leads_group) command_pump_->await_idle(last_words_patience);
    // With no status it is judged by these, so they must not be an earlier program's.
    exited.last_output = read_tail(entry.log, exited.status ? entry.log_start : entry.log_when_tracked);
  }
  notify_(std::move(exited));
}

bool Processes::on_child_exit(pid_t pid) {
  const auto found =
      std::ranges::find_if(entries_, [&](const auto& entry) { return entry.second.process.pid() == pid; });
  if (found == entries_.end()) return false;
  on_exit(found->first);
  return true;
}

std::set<pid_t> Processes::pids_of(const std::vector<Key>& keys) const {
  std::set<pid_t> pids;
  for (const Key key : keys) {
    if (entries_.contains(key)) pids.insert(entries_.at(key).process.pid());
  }
  return pids;
}

std::set<pid_t> Processes::standby_pids() const {
  std::set<pid_t> pids;
  for (const auto& [key, entry] : entries_) {
    if (entry.is_standby) pids.insert(entry.process.pid());
  }
  return pids;
}

bool Processes::output_is_flushed() const {
  // The ranks' pumps feed the command's, which is older.
  return std::all_of(pumps_.rbegin(), pumps_.rend(), [](const auto& pump) { return pump->is_idle(); });
}

std::int64_t Processes::output_bytes() const {
  std::int64_t bytes = size_of(options_.log_directory / "output.log");
  for (const auto& [key, entry] : entries_) bytes += entry.leads_group ? size_of(entry.log) : 0;
  return bytes;
}

}  // namespace npuward
