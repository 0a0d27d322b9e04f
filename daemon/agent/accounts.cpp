#include "daemon/agent/accounts.h"

#include "daemon/io/capture.h"
#include "health/text.h"

namespace npuward {
namespace {

constexpr Duration directory_timeout = 20s;

Result<std::string> ask(std::vector<std::string> command) {
  return capture({.arguments = std::move(command), .environment = Environment{}}, directory_timeout);
}

}  // namespace

Result<User> find_user(const std::string& name) {
  const auto unknown = fail("the job's account " + name + " does not exist on this node");
  const auto entry = ask({"getent", "passwd", "--", name});
  if (!entry) return entry.error().ends_with("exit status 2") ? unknown : fail(entry.error());
  const auto fields = text::split(*entry, ':');
  if (fields.size() != 7) return fail("cannot read the entry of the account " + name);
  const auto uid = text::number<uid_t>(fields[2]);
  const auto gid = text::number<gid_t>(fields[3]);
  // getent takes a number for a uid, and a user who is called 0 is not root.
  const bool is_number = name.find_first_not_of(" \t+-0123456789") == std::string::npos;
  if (!uid || !gid || (is_number && fields[0] != name)) return unknown;

  User user{name, {*uid, *gid}, std::string(fields[5]), std::string(fields[6])};
  if (*uid == ::geteuid()) return user;
  const auto groups = ask({"id", "-G", "--", name});
  if (!groups) return fail(groups.error());
  for (const std::string_view group : text::words(*groups))
    user.account.groups.push_back(text::number<gid_t>(group).value_or(*gid));
  return user;
}

Environment environment_for(const User& user) {
  const Environment own = current_environment();
  Environment environment{
      {"HOME", user.home}, {"USER", user.name}, {"LOGNAME", user.name}, {"SHELL", user.shell}};
  for (const char* shared : {"PATH", "LANG", "LD_LIBRARY_PATH", "TZ"}) {
    if (own.contains(shared)) environment[shared] = own.at(shared);
  }
  return environment;
}

}  // namespace npuward
