// The commands about who may speak: `token`, `user`, and `node keys|revoke|remove`.

#include <fmt/core.h>

#include <climits>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "config/identity.h"
#include "daemon/wire/token.h"

namespace npuward {
namespace {

enum class UserRole { viewer, user, cluster_operator };
NPUWARD_NAMES(UserRole, "viewer", "user", "operator")

struct Options : ClusterOptions {
  Holder holder = Holder::user;
  std::string name;
  UserRole role = UserRole::user;
  std::string run_as;
  std::string key;
  std::string endpoint;
  Duration lasts = 24h;
  std::optional<int> uses;
  Format format = Format::table;
};

// Letters and digits of its public key.
std::string token_name(std::string key) {
  std::erase_if(key, [](unsigned char c) { return std::isalnum(c) == 0; });
  return "token-" + in_lower_case(key.substr(0, 8));
}

// Only the token goes to standard output, for `$(...)`.
int issue_token(const Options& options, const Grant& grant) {
  Cluster cluster(options);
  const ControllerLink& link = cluster.settings().link;
  const Token token{.secret = random_secret(),
                    .is_for_user = grant.access != Access::node,
                    .endpoint = options.endpoint.empty() ? link.endpoint : options.endpoint,
                    .controller_key = link.controller_key.empty()
                                          ? or_exit(exit_usage, read_key_file(link.key_file)).public_key
                                          : link.controller_key};
  const std::string key = token.keys().public_key;
  const Done added = cluster.ask(AddToken{token_name(key), key, grant, options.lasts});
  Done done{token.text()};
  if (options.endpoint.empty() && is_loopback(token.endpoint)) {
    done.warnings.push_back(fmt::format("the token names {}, so it works only on this host; see --endpoint",
                                        host_of(token.endpoint)));
  }
  if (options.format == Format::table && !is_quiet()) {
    print_to_standard_error("note",
                            fmt::format("{}. {}", added.message,
                                        token.is_for_user ? grant.user + " runs `npuward join TOKEN`, once."
                                                          : "On each node, run `sudo npuward join TOKEN`."));
    print_warnings(done.warnings);
  }
  report(options.format, done, [](Page& page, const Done& issued) { page.paragraph(issued.message); });
  return 0;
}

int create_token(const Options& options) { return issue_token(options, {.uses = options.uses}); }

int add_user(const Options& options) {
  const Grant grant{*named<Access>(name_of(options.role)), options.name, options.run_as};
  if (options.key.empty()) return issue_token(options, grant);
  report_done(options.format, Cluster(options).ask(AddUser{options.key, grant}));
  return 0;
}

Row row_of(const KeyView& key) {
  const Cell state(key.state, key.state == "active" ? Tone::good : Tone::caution);
  const std::string by = key.added_by.empty() ? "(settings)" : key.added_by;
  if (key.access == Access::node) return {key.name, state, by, key.key};
  if (!key.grant) return {key.name, Cell(name_of(key.access)), key.run_as, state, by, key.key};
  const Grant& grant = *key.grant;
  return {key.name,
          grant.user.empty() ? "nodes" : fmt::format("{} {}", name_of(grant.access), grant.user),
          state,
          grant.uses ? fmt::format("{} of {}", key.enrolled, *grant.uses) : std::to_string(key.enrolled),
          by,
          key.expires && key.state == "active" ? "in " + whole_seconds(*key.expires - wall_time()) : ""};
}

std::vector<std::string_view> header_for(Holder holder) {
  if (holder == Holder::node) return {"NAME", "STATE", "ADDED BY", "KEY"};
  if (holder == Holder::user) return {"NAME", "ROLE", "RUNS AS", "STATE", "ADDED BY", "KEY"};
  return {"NAME", "FOR", "STATE", "ENROLLED", "ADDED BY", "EXPIRES"};
}

int list(const Options& options) {
  report_list(options.format, Cluster(options).ask(ListKeys{options.holder}).keys,
              [&](Page& page, const std::vector<KeyView>& keys) {
                if (keys.empty())
                  return page.paragraph(fmt::format("There are no {}s.", name_of(options.holder)));
                std::vector<Row> rows;
                for (const KeyView& key : keys) rows.push_back(row_of(key));
                page.table(header_for(options.holder), std::move(rows));
              });
  return 0;
}

int revoke(const Options& options) {
  report_done(options.format, Cluster(options).ask(RevokeKeys{options.holder, options.name}));
  return 0;
}

int remove_node(const Options& options) {
  report_done(options.format, Cluster(options).ask(RemoveNode{options.name}));
  return 0;
}

// `argument` names what it acts on, if anything.
Options& add_verb(Command& command, Holder holder, int (*run)(const Options&),
                  const std::string& argument = "") {
  Options& options = command.runs(run);
  options.holder = holder;
  if (!argument.empty())
    command.argument(argument, fmt::format("The {}", name_of(holder)), into(options.name));
  add_format_flag(command, options.format);
  add_config_flag(command, options);
  return options;
}

void add_token_flags(Command& command, Options& options) {
  command.option("--for", "DURATION", "How long the token lasts (24h)", into(options.lasts, parse_duration));
  command.option("--endpoint", "HOST[:PORT]", "Where its holder reaches the controller (as you do)",
                 into(options.endpoint, parse_endpoint));
}

void add_token_commands(Command& token) {
  Command& create = token.subcommand("create", "Print a token with which nodes can join");
  Options& options = add_verb(create, Holder::token, create_token);
  add_token_flags(create, options);
  create.option("--uses", "N", "How many nodes it lets in (any number)", into(options.uses, 1, INT_MAX));
  add_verb(token.subcommand("list", "List the tokens, without their secrets"), Holder::token, list);
  add_verb(token.subcommand("revoke", "End a token. Those who have joined with it stay."), Holder::token,
           revoke, "NAME");
}

void add_user_commands(Command& user) {
  Command& add = user.subcommand("add", "Print a token with which one user can join, once");
  Options& options = add_verb(add, Holder::user, add_user, "NAME");
  add.option("--role", "ROLE", "viewer, user or operator (user)", into(options.role, parse_name<UserRole>));
  add.option("--run-as", "ACCOUNT", "The account of the user's jobs (NAME)", into(options.run_as));
  add.option("--key", "KEY", "Add this public key at once, with no token", into(options.key));
  add_token_flags(add, options);
  add_verb(user.subcommand("list", "List the users' keys and roles"), Holder::user, list);
  add_verb(user.subcommand("revoke", "End a user's keys and tokens. Their jobs run on."), Holder::user,
           revoke, "NAME");
}

}  // namespace

void add_keys(Command& root) {
  add_token_commands(root.subcommand("token", "Let nodes join the cluster"));
  add_user_commands(root.subcommand("user", "Add, list or revoke users"));
  Command& node = root.subcommand("node", "");
  add_verb(node.subcommand("keys", "List the nodes' keys"), Holder::node, list);
  add_verb(node.subcommand("revoke", "Stop listening to it. It counts as silent, and keeps its name."),
           Holder::node, revoke, "NODE");
  add_verb(node.subcommand("remove", "Revoke it, forget it, and free its name"), Holder::node, remove_node,
           "NODE");
}

}  // namespace npuward
