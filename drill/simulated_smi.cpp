#include "drill/simulated_smi.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "health/catalog.h"
#include "health/text.h"

namespace npuward {
namespace {

// npu-smi exits with its internal code modulo 256.
constexpr int status_internal_error = 187;  // -8005
constexpr int status_bad_argument = 215;    // -9001

using Cards = std::map<int, SimulatedChip>;

Severity severity_of_code(const std::string& code) {
  const auto fault = look_up_fault(code);
  if (fault && !withholds_chip(fault->level)) return Severity::warning;
  return fault && fault->level >= FaultLevel::separate_npu ? Severity::critical : Severity::alarm;
}

std::string health_of(const SimulatedChip& chip) {
  Severity worst = Severity::ok;
  for (const std::string& code : chip.codes) worst = std::max(worst, severity_of_code(code));
  return chip.health.value_or(std::string(name_of(worst)));
}

std::string rule(char stroke) {
  return fmt::format("+{}+{}+{}+\n", std::string(27, stroke), std::string(15, stroke),
                     std::string(52, stroke));
}

std::string row(std::string_view first, std::string_view second, std::string_view third) {
  return fmt::format("| {:<26}| {:<14}| {:<51}|\n", first, second, third);
}

std::string wide_row(std::string_view content) { return fmt::format("| {:<95}|\n", content); }

std::string table(const Cards& cards) {
  std::string output = fmt::format("+{:-<96}+\n", "");
  output += wide_row("npu-smi 24.1.0                   Version: 24.1.0 (simulated by npuward)") + rule('-');
  output += row("NPU   Name", "Health", "Power(W)    Temp(C)           Hugepages-Usage(page)");
  output += row("Chip", "Bus-Id", "AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)") + rule('=');
  for (const auto& [card, chip] : cards) {
    output += row(fmt::format("{:<6}910B3", card), health_of(chip),
                  fmt::format("95.0        {:<18}0    / 0", chip.temperature_c));
    output +=
        row("0", fmt::format("0000:{:02X}:00.0", card + 1), "0           0    / 0          3300 / 65536");
    output += rule('=');
  }
  output += rule('-') + row("NPU     Chip", "Process id", "Process name             | Process memory(MB)");
  output += rule('=');
  for (const auto& [card, chip] : cards) {
    output += chip.busy ? row(fmt::format("{:<8}0", card), "4242", "python                   | 1024")
                        : wide_row(fmt::format("No running processes found in NPU {}", card));
    output += rule('=');
  }
  return output;
}

std::string mapping(const Cards& cards) {
  constexpr std::string_view columns = "\t{:<31}{:<31}{:<31}{}\n";
  std::string output = fmt::format(columns, "NPU ID", "Chip ID", "Chip Logic ID", "Chip Name");
  for (const auto& [card, chip] : cards) {
    output += fmt::format(columns, card, 0, card, "Ascend 910B3") + fmt::format(columns, card, 1, "-", "Mcu");
  }
  return output;
}

template <class Value>
std::string field(std::string_view key, const Value& value) {
  return fmt::format("\t{:<31}: {}\n", key, value);
}

std::string card_list(const Cards& cards) {
  std::string output = field("Total Count", cards.size());
  for (const auto& [card, chip] : cards) output += "\n" + field("NPU ID", card) + field("Chip Count", 1);
  return output;
}

std::string health_report(const SimulatedChip& chip) {
  if (chip.codes.empty()) {
    // Whatever the table says.
    return field("Health Status", "OK") + field("Error Code", "NA") + field("Error Information", "NA");
  }
  std::string output = field("Health Status", health_of(chip)) +
                       field("Error Code", fmt::to_string(fmt::join(chip.codes, " ")));
  output += field("Error Information", "simulated fault");
  for (std::size_t more = 1; more < chip.codes.size(); ++more) output += "\n" + field("", "simulated fault");
  return output;
}

std::string ecc_report(const SimulatedChip& chip) {
  return field("HBM Single Bit Aggregate Total Err Cnt", chip.corrected_errors) +
         field("HBM Single Bit Isolated Pages Count", chip.retired_pages) +
         field("HBM Double Bit Isolated Pages Count", 0) + field("Chip ID", 0);
}

std::string hccs_report(const SimulatedChip& chip) {
  std::string lanes;
  for (int lane = 0; lane < 28; ++lane)
    lanes += std::string(lane < chip.lanes_lost ? "0" : "1") + (lane % 4 == 3 ? "  " : "");
  return field("hccs health status", "OK") + field("hccs link lane list", '[' + lanes + ']');
}

SimulatedAnswer refusal(std::string_view complaint) {
  return {fmt::format("{}\nUsage: npu-smi info [-m | -l | -t health|ecc|hccs -i CARD -c CHIP]\n", complaint),
          status_bad_argument};
}

SimulatedAnswer answer_query(const Cards& cards, const std::vector<std::string>& arguments) {
  const auto option = [&](std::string_view flag) {
    const auto found = std::ranges::find(arguments, flag);
    return arguments.end() - found < 2 ? std::string() : *(found + 1);
  };
  const auto card = cards.find(text::number(option("-i")).value_or(-1));
  if (card == cards.end()) return refusal("Invalid card id.\nError parameter of -i");
  if (!option("-c").empty() && option("-c") != "0") return refusal("Error parameter of -c");
  const std::string query = arguments[0] + ' ' + option("-t");
  if (query == "info health") return {health_report(card->second)};
  if (query == "info ecc") return {ecc_report(card->second)};
  if (query == "info hccs") return {hccs_report(card->second)};
  if (query == "set reset") return {.output = field("Status", "OK"), .resets = LogicId{card->first}};
  return refusal("The simulator does not answer this query.");
}

}  // namespace

SimulatedAnswer answer_as_npu_smi(const SimulatedNpus& npus, const std::vector<std::string>& arguments) {
  if (npus.error) return {*npus.error + '\n', status_internal_error};
  if (arguments.empty() || (arguments[0] != "info" && arguments[0] != "set")) {
    return refusal("The simulator answers only info and set.");
  }
  Cards cards;
  for (std::size_t card = 0; card < npus.chips.size(); ++card) {
    if (!npus.chips[card].missing) cards.emplace(card, npus.chips[card]);
  }
  if (arguments[0] == "set") return answer_query(cards, arguments);
  if (arguments.size() == 1) return {table(cards)};
  if (arguments[1] == "-m") return {mapping(cards)};
  if (arguments[1] == "-l") return {card_list(cards)};
  return answer_query(cards, arguments);
}

}  // namespace npuward
