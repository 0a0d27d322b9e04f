#include <fmt/core.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>

#include <algorithm>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "cli/settings_draft.h"
#include "config/identity.h"
#include "config/yaml_file.h"
#include "daemon/io/fd.h"
#include "daemon/wire/keys.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

constexpr const char* service_group = "npuward";

struct Options {
  std::string config{usual_controller_settings};
  ClusterOptions cli;
  std::string endpoint;
  std::string run_as;
  Format format = Format::table;
};

// Who typed the command, also through sudo.
struct Caller {
  std::string name;
  fs::path home;
  uid_t uid = 0;
  gid_t gid = 0;
};

Caller find_caller() {
  const char* through_sudo = ::geteuid() == 0 ? std::getenv("SUDO_USER") : nullptr;
  const passwd* account = through_sudo != nullptr ? ::getpwnam(through_sudo) : ::getpwuid(::geteuid());
  if (account == nullptr) throw CommandError{exit_failure, "your account has no name on this host"};
  return {account->pw_name, account->pw_dir, account->pw_uid, account->pw_gid};
}

// So that the caller owns what `work` writes.
template <class Work>
void as_caller(const Caller& caller, Work work) {
  const uid_t uid = ::geteuid();
  const gid_t gid = ::getegid();
  if (uid == caller.uid) return work();
  if (::setegid(caller.gid) != 0 || ::seteuid(caller.uid) != 0)
    throw CommandError{exit_failure, fail_errno("cannot act as " + caller.name).value()};
  const std::shared_ptr<void> back(nullptr,
                                   [=](void*) { std::ignore = ::seteuid(uid) == 0 && ::setegid(gid) == 0; });
  work();
}

// The package runs the controller under an account of its own.
KeyPair controller_keys(const fs::path& file) {
  const bool is_new = !fs::exists(file);
  KeyPair keys = or_exit(exit_usage, read_or_create_key_file(file));
  const group* service = is_new && ::geteuid() == 0 ? ::getgrnam(service_group) : nullptr;
  if (service != nullptr &&
      (::chown(file.c_str(), 0, service->gr_gid) != 0 || ::chmod(file.c_str(), 0640) != 0))
    throw CommandError{exit_failure,
                       fail_errno("cannot share " + file.string() + " with the service").value()};
  return keys;
}

std::string endpoint_of(const Options& options, const std::string& listen) {
  if (!options.endpoint.empty()) return options.endpoint;
  const std::string host = host_of(listen);
  return host == "*" || host == "0.0.0.0" || host == "[::]" ? endpoint_at(host_name(), port_of(listen))
                                                            : listen;
}

int init(const Options& options) {
  SettingsDraft controller(options.config);
  if (controller.had("users")) {
    throw CommandError{
        exit_usage, options.config + " already has its users; an operator adds more with `npuward user add`"};
  }
  controller.add_text("keyFile", "controller.key");
  if (!options.endpoint.empty()) {
    controller.add_text(
        "listen", endpoint_at(is_loopback(options.endpoint) ? "127.0.0.1" : "*", port_of(options.endpoint)));
  }
  const ControllerSettings settings = controller.load(load_controller_settings);
  const std::string controller_key = controller_keys(settings.key_file).public_key;
  const std::string endpoint = endpoint_of(options, settings.listen);

  const Caller caller = find_caller();
  const bool is_own = caller.uid == ::geteuid() || !options.cli.config.empty();
  const fs::path cli_file = is_own ? config_path(options.cli) : caller.home / ".config/npuward/cli.yaml";
  std::string operator_key;
  as_caller(caller, [&] {
    SettingsDraft cli(cli_file);
    cli.add_link(endpoint, controller_key);
    const ControllerLink link = cli.load(load_cli_settings).link;
    cli.require_controller(link, controller_key);
    operator_key = or_exit(exit_usage, read_or_create_key_file(link.key_file)).public_key;
    cli.commit();
  });

  Done done{
      fmt::format("{} is ready, for {}. {} is an operator, with {}.\n"
                  "Start the controller, then run `npuward token create`.",
                  options.config, endpoint, caller.name, cli_file.string())};
  std::string run_as = options.run_as.empty() ? caller.name : options.run_as;
  if (options.run_as.empty() && caller.uid == 0) {
    run_as = "nobody";
    done.warnings.push_back("root's jobs will run as nobody; to change that, edit runAs in " +
                            options.config);
  }
  controller.add("users",
                 fmt::format("\n  {}:\n    key: {}\n    role: operator\n    runAs: {}",
                             yaml_string(caller.name), yaml_string(operator_key), yaml_string(run_as)));
  controller.load(load_controller_settings);
  controller.commit();
  report_done(options.format, done);
  return 0;
}

}  // namespace

void add_init(Command& root) {
  Command& command =
      root.subcommand("init", "Set up a controller on this host, with you as its first operator");
  Options& options = command.runs(init);
  command.option("--endpoint", "HOST[:PORT]", "Where nodes and users reach it (the host name, and 7420)",
                 into(options.endpoint, parse_endpoint));
  command.option("--run-as", "ACCOUNT", "The account of your jobs (yours; for root, nobody)",
                 into(options.run_as));
  command.option("--config", "FILE", "Its settings (" + options.config + ")", into(options.config));
  command.option("--cli-config", "FILE", "Your own settings (~/.config/npuward/cli.yaml)",
                 into(options.cli.config));
  add_format_flag(command, options.format);
}

}  // namespace npuward
