#pragma once

#include "cli/command_line.h"

namespace npuward {

// Each is in the file of its name.
void add_agent(Command& root);
void add_audit(Command& root);
void add_backup(Command& root);
void add_breaker(Command& root);
void add_cancel(Command& root);
void add_completion(Command& root);
void add_config(Command& root);
void add_config_project(Command& root);
void add_controller(Command& root);
void add_copy_programs(Command& root);
void add_describe(Command& root);
void add_drill(Command& root);
void add_events(Command& root);
void add_explain(Command& root);
void add_fault_commands(Command& root);
void add_init(Command& root);
void add_jobs(Command& root);
void add_join(Command& root);
void add_keygen(Command& root);
void add_keys(Command& root);
void add_logs(Command& root);
void add_node(Command& root);
void add_nodes(Command& root);
void add_probe(Command& root);
void add_project(Command& root);
void add_replay(Command& root);
void add_sandbox(Command& root);
void add_secret(Command& root);
void add_set(Command& root);
void add_submit(Command& root);
void add_validate(Command& root);
void add_wait(Command& root);

}  // namespace npuward
