#include "daemon/agent/log_reader.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/agent/launchers.h"
#include "daemon/io/files.h"

namespace npuward {
namespace {

constexpr std::int64_t chunk_size = std::int64_t{1024} * 1024;

Result<LogChunk> read_chunk(const std::filesystem::path& logs, const ReadLog& request) {
  if (!is_instance_id(request.instance)) return fail("the instance id is malformed");
  const auto folder = logs / request.instance;
  const auto file = folder / (request.rank ? "rank-" + std::to_string(*request.rank) + ".log" : "output.log");
  // The folder is the job's, so what is in it could point at a file that only we may read.
  const auto fd = open_file(file, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  if (!fd && errno == ENOENT) return LogChunk{};
  if (!fd) return fail(fd.error());
  struct stat of_file {};
  struct stat of_folder {};
  if (::fstat(fd->get(), &of_file) != 0 || ::stat(folder.c_str(), &of_folder) != 0 ||
      !S_ISREG(of_file.st_mode) || of_file.st_uid != of_folder.st_uid) {
    return fail(file.string() + " is not a log of this job");
  }
  const std::int64_t offset = std::clamp<std::int64_t>(request.offset, 0, of_file.st_size);
  std::string bytes(std::min<std::int64_t>(of_file.st_size - offset, chunk_size), '\0');
  const ssize_t count = ::pread(fd->get(), bytes.data(), bytes.size(), offset);
  if (count < 0) return fail_errno("cannot read " + file.string());
  bytes.resize(count);
  return LogChunk{std::move(bytes)};
}

}  // namespace

NodeAnswer read_log(const std::filesystem::path& logs, const NodeQuery& query) {
  auto chunk = read_chunk(logs, std::get<ReadLog>(query.request));
  if (!chunk) return {query.ticket, Refused{chunk.error()}};
  return {query.ticket, std::move(*chunk)};
}

}  // namespace npuward
