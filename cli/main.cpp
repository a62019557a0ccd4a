#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/commands.h"
#include "lib/model/text.h"

namespace {

using namespace whichrank;

int refuse(std::string_view message) {
  std::cerr << "whichrank: " << printable(message) << '\n';
  return cli::kExitBadInput;
}

void add_rules_option(CLI::App& command, std::vector<std::string>& files) {
  command.add_option("--rules", files, "Add the rules in a YAML file; may be repeated")
      ->type_name("FILE")
      ->allow_extra_args(false);
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app("Names the rank and the cause behind a failed GPU training job.", "whichrank");
  app.set_version_flag("--version", "whichrank " WHICHRANK_VERSION);
  app.require_subcommand(0, 1);

  cli::DiagnoseOptions diagnose;
  CLI::App* diagnose_command = app.add_subcommand("diagnose", "Say which rank failed a job, why, and what to do");
  diagnose_command
      ->add_option("PATH", diagnose.paths, "One job's logs, dumps and reports: files, folders, or - for standard input")
      ->required();
  diagnose_command->add_option("-o,--output", diagnose.output, "The form of the verdict")
      ->check(CLI::IsMember({"text", "json", "html"}))
      ->capture_default_str();
  diagnose_command->add_flag("--no-quotes", diagnose.no_quotes, "Keep the logs' own words out of the verdict");
  add_rules_option(*diagnose_command, diagnose.rule_files);
  diagnose_command->footer("Exits 0 if the job did not fail, 1 if it did, and 2 for bad input.");

  cli::ExplainOptions explain;
  CLI::App* explain_command = app.add_subcommand("explain", "Describe a reason or a cause, or list them all");
  explain_command->add_option("NAME", explain.name, "Such as CollectiveTimeout or acs-enabled");
  explain_command->add_flag("--markdown", explain.markdown, "Print the whole reference page");
  add_rules_option(*explain_command, explain.rule_files);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ParseError& error) {
    return refuse(std::string(error.what()) + " (see whichrank --help)");
  }
  if (app.get_subcommands().empty()) return refuse("name a command, such as diagnose (see whichrank --help)");
  const Result<int> status = diagnose_command->parsed() ? cli::diagnose(diagnose) : cli::explain(explain);
  return status ? *status : refuse(status.error().message);
}
