#pragma once

#include <memory>

#include "config/settings.h"
#include "daemon/wire/keys.h"
#include "recovery/api.h"

namespace npuward {

// The CLI's blocking connection to the controller.
class Client {
 public:
  static Result<Client> connect(const ControllerLink& link);
  static Result<Client> connect_as(const KeyPair& own, const std::string& endpoint,
                                   const std::string& controller_key);
  Client(Client&& other) noexcept;
  Client& operator=(Client&& other) noexcept;
  ~Client();

  // An error means that no answer came. The client can be used again after one.
  Result<Reply> exchange(const Request& request, Duration timeout = 10s);

  // A refusal is an error too.
  template <class Question>
  Result<typename Question::Answer> ask(const Question& question, Duration timeout = 10s) {
    auto reply = exchange(question, timeout);
    if (!reply) return fail(reply.error());
    if (auto* answer = std::get_if<typename Question::Answer>(&*reply)) return std::move(*answer);
    if (const auto* refused = std::get_if<Refused>(&*reply)) return fail(refused->reason);
    return fail("the controller answered another question");
  }

 private:
  struct Connection;
  explicit Client(std::unique_ptr<Connection> connection);
  std::unique_ptr<Connection> connection_;
};

}  // namespace npuward
