#include "daemon/io/addresses.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/udp.hpp>

namespace npuward {

Result<Route> route_to(const std::string& host) {
  using boost::asio::ip::udp;
  try {
    boost::asio::io_context io;
    const auto found = udp::resolver(io).resolve(host, "9");
    const auto ipv4 = std::find_if(found.begin(), found.end(),
                                   [](const auto& entry) { return entry.endpoint().address().is_v4(); });
    const udp::endpoint target = *(ipv4 != found.end() ? ipv4 : found.begin());
    udp::socket socket(io);
    socket.connect(target);
    const auto own = socket.local_endpoint().address();
    return Route{own.to_string(), own == target.address() || own.is_loopback()};
  } catch (const boost::system::system_error& error) {
    return fail("cannot reach " + host + ": " + error.code().message());
  }
}

}  // namespace npuward
