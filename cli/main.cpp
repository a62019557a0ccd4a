#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>

#include "cli/commands/commands.h"
#include "cli/commands/completion.h"
#include "lib/base/daemon.h"
#include "lib/base/logging.h"
#include "lib/base/text.h"

namespace {

using namespace whichrank;

class CommandLine {
 public:
  explicit CommandLine(const std::string& name)
      : app_("Names the rank and the cause behind a failed GPU training job.", name) {
    app_.set_version_flag("--version", "whichrank " WHICHRANK_VERSION);
    app_.require_subcommand(0, 1);
    add_cluster_options(app_);
    add_diagnose();
    add_run();
    add_jobs();
    add_top();
    add_stacks();
    add_bundle();
    add_report("nodes", "Show the GPU nodes' health, and those on which jobs keep failing", cli::nodes);
    add_fabric();
    add_check();
    add_request("release", "Put a quarantined node back in service");
    add_request("acknowledge", "Take over a faulty node: it stays out of service, and is left alone");
    add_report("report", "Show the GPU-hours that faults have cost, and how long they lasted", cli::report);
    add_doctor();
    add_explain();
    add("completion", "Print a shell's completion script", [this] { return cli::completion(shell_); })
        .add_option("SHELL", shell_)
        ->check(CLI::IsMember({"bash", "zsh", "fish"}))
        ->required();
  }

  Result<int> run(int argc, char** argv) {
    const std::string see_help = " (see " + app_.get_name() + " --help)";
    try {
      std::vector<std::string> words = own_words(argc, argv);
      std::ranges::reverse(words);  // as CLI11 wants them
      app_.parse(words);
    } catch (const CLI::Success& done) {
      return app_.exit(done);
    } catch (const CLI::ParseError& error) {
      return Error{error.what() + see_help};
    }
    if (app_.get_subcommands().empty()) return Error{"name a command, such as diagnose" + see_help};
    return actions_.at(app_.get_subcommands().front())();
  }

  cli::Grammar grammar() const {
    cli::Grammar grammar;
    const auto add_flags = [&](const std::string& name, const CLI::App& command) {
      for (const CLI::Option* option : command.get_options()) {
        const std::string type = option->get_expected_max() == 0 ? "" : option->get_type_name();
        for (const std::string& flag : option->get_lnames()) grammar[name]["--" + flag] = type;
        for (const std::string& flag : option->get_snames()) grammar[name]["-" + flag] = type;
        if (option->get_positional()) grammar[name][""] = type;
      }
    };
    add_flags("", app_);
    for (const auto& [command, action] : actions_) add_flags(command->get_name(), *command);
    return grammar;
  }

 private:
  using Action = std::function<Result<int>()>;

  // The index of the first word from `at` on that is neither one of the command's flags nor a flag's value.
  static int skip_flags(const CLI::App& command, int at, int argc, char** argv) {
    for (; at < argc && argv[at][0] == '-' && argv[at] != std::string_view("--"); ++at) {
      const CLI::Option* option = command.get_option_no_throw(argv[at]);
      if (option != nullptr && option->get_expected_max() > 0) ++at;
    }
    return at;
  }

  // The words for CLI11, which takes one in square brackets for a list, and splits it. So the job's command never goes
  // through it, and a path of that form is given a leading ./ first.
  std::vector<std::string> own_words(int argc, char** argv) {
    std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
    const int named_at = skip_flags(app_, 1, argc, argv);
    const std::string name = named_at < argc ? argv[named_at] : "";
    if (name == "diagnose") {
      for (std::string& word : words) {
        if (word.starts_with('[') && word.ends_with(']')) word.insert(0, "./");
      }
    }
    if (name != "run") return words;
    const int flags_end = skip_flags(*app_.get_subcommand(name), named_at + 1, argc, argv);
    const int start = flags_end < argc && argv[flags_end] == std::string_view("--") ? flags_end + 1 : flags_end;
    if (start >= argc) return words;
    run_.command = argv + start;
    words.resize(flags_end - 1);
    words.emplace_back("COMMAND");
    return words;
  }

  CLI::App& add(const std::string& name, const std::string& description, Action action) {
    CLI::App* command = app_.add_subcommand(name, description);
    actions_[command] = std::move(action);
    return *command;
  }

  void add_cluster_options(CLI::App& command) {
    command.add_option("-n,--namespace", kubectl_.kube_namespace, "Passed on to kubectl")->type_name("NAMESPACE");
    command.add_option("--context", kubectl_.context, "Passed on to kubectl")->type_name("CONTEXT");
    command.add_option("--kubeconfig", kubectl_.kubeconfig, "Passed on to kubectl")->type_name("FILE");
  }

  static void add_output_option(CLI::App& command, std::string& output, std::vector<std::string> forms) {
    command.add_option("-o,--output", output, "The form of the answer")
        ->check(CLI::IsMember(std::move(forms)))
        ->capture_default_str();
  }

  static void add_rules_option(CLI::App& command, std::vector<std::string>& files) {
    command.add_option("--rules", files, "Add the rules in a YAML file; may be repeated")
        ->type_name("FILE")
        ->allow_extra_args(false);
  }

  static void add_live_job_option(CLI::App& command, std::string& job) {
    command
        .add_option("JOB", job, "Such as job/llm, or the --folder of `whichrank run` (default: your latest run here)")
        ->type_name("PATH|KIND/NAME");
  }

  void add_diagnose() {
    CLI::App& command = add("diagnose", "Say which rank failed a job, why, and what to do",
                            [this] { return cli::diagnose(kubectl_, diagnose_); });
    command
        .add_option(
            "PATH", diagnose_.paths,
            "A job in a cluster, such as job/llm; a bundle; a recording; or one job's logs, dumps and reports: files, "
            "folders, or - for standard input")
        ->type_name("PATH|KIND/NAME")
        ->required();
    add_output_option(command, diagnose_.output, {"text", "json", "html"});
    command.add_flag("--no-quotes", diagnose_.no_quotes, "Keep the logs' own words out of the verdict");
    command.add_flag("--logs-only", diagnose_.logs_only, "Judge the pods' logs and states, whatever the operator said");
    command.add_flag("--explain", diagnose_.explain,
                     "Note each error that was set aside, and which ordering pass did so");
    command.add_flag("--replay", diagnose_.replay, "Judge a bundle by the operator's recording in it");
    command.add_option("--events", diagnose_.events, "Write each change of status in a recording as a line of JSON")
        ->type_name("FILE");
    add_rules_option(command, diagnose_.rule_files);
    add_cluster_options(command);
    command.footer("KIND is one of " + cli::kind_words() +
                   ".\nExits 0 if the job did not fail, 1 if it did, and 2 for bad or missing input.");
  }

  void add_run() {
    CLI::App& command =
        add("run", "Run a job here, and name its stuck, slow or failed rank", [this] { return cli::run(run_); });
    command.add_option("COMMAND", "Such as -- torchrun --nproc-per-node 8 train.py")
        ->type_name("TEXT")
        ->expected(1, -1)
        ->required();
    command
        .add_option(
            "--folder", run_.folder,
            "Where the job's nodes meet, on a file system that they share (default: under Slurm, .whichrank/JOB.STEP)")
        ->type_name("DIR");
    command.add_option("--preflight", run_.preflight, "With enforce, a faulty node does not start the command")
        ->check(CLI::IsMember({"enforce", "observe", "off"}))
        ->capture_default_str();
    command.add_option("--nccl-plugin", run_.plugin, "What the NCCL plugin counts")
        ->check(CLI::IsMember({"calls", "kernels", "disabled"}))
        ->capture_default_str();
    command.add_option("--workload", run_.workload, "A service, such as an inference server, may be idle")
        ->check(CLI::IsMember({"gang", "service"}))
        ->capture_default_str();
    command.add_option("--record", run_.record, "Keep the job's evidence, for `whichrank diagnose PATH`")
        ->type_name("FILE");
    command.add_option("--events", run_.events, "Write each change of status as a line of JSON")->type_name("FILE");
    command.add_option("--alarm-seconds", run_.alarm_seconds, "The least that a stall lasts to be an alarm")
        ->type_name("SECONDS")
        ->check(CLI::Range(0.0, 604800.0).description(""))
        ->capture_default_str();
    add_rules_option(command, run_.rule_files);
    command.footer("Exits as the command does, or with 91 or 92 if --preflight=enforce blocks it.");
  }

  void add_jobs() {
    CLI::App& command = add("jobs", "List the GPU jobs, worst first: owner, state, and how fully each is watched",
                            [this] { return cli::list_jobs(kubectl_, jobs_); });
    command.add_flag("-A,--all-namespaces", jobs_.all_namespaces, "In every namespace in which you may list pods");
    command.add_flag("-w,--watch", jobs_.watch, "Show the list anew every 5 s; as JSON, on one line each time");
    add_output_option(command, jobs_.output, {"text", "json"});
    add_cluster_options(command);
    command.footer("Exits 0 whatever the jobs' states.");
  }

  void add_top() {
    CLI::App& command = add("top", "Show a running job's ranks: moving, waiting, late or stuck, and where",
                            [this] { return cli::top(kubectl_, top_); });
    add_live_job_option(command, top_.job);
    command.add_flag("--once", top_.once, "Print the map and exit, as is done when the output is no terminal");
    add_cluster_options(command);
  }

  void add_stacks() {
    CLI::App& command = add("stacks", "Show every thread of a running job's ranks, grouped by where the ranks are",
                            [this] { return cli::stacks(kubectl_, stacks_); });
    add_live_job_option(command, stacks_.job);
    add_output_option(command, stacks_.output, {"text", "json"});
    add_cluster_options(command);
    command.footer("In a cluster it needs the right to exec in the job's pods. Exits 2 if no stack could be read.");
  }

  void add_bundle() {
    CLI::App& command = add("bundle", "Save a job's evidence, secrets masked, for `whichrank diagnose` elsewhere",
                            [this] { return cli::bundle(kubectl_, bundle_); });
    command.add_option("JOB", bundle_.job, "Such as job/llm")->type_name("KIND/NAME")->required();
    command.add_option("-f,--file", bundle_.file, "A new file to write; by default NAME.whichrank.tar.gz")
        ->type_name("FILE");
    add_cluster_options(command);
    command.footer("KIND is one of " + cli::kind_words() + ".");
  }

  CLI::App& add_report(const std::string& name, const std::string& description, decltype(&cli::nodes) report) {
    CLI::App& command = add(name, description, [this, report] { return report(kubectl_, report_); });
    add_output_option(command, report_.output, {"text", "json"});
    add_cluster_options(command);
    return command;
  }

  void add_fabric() {
    CLI::App& command = add("fabric", "Test the RDMA links between nodes, and name the part at fault",
                            [this] { return cli::test_fabric(kubectl_, fabric_); });
    command.add_option("NODE", fabric_.nodes, "By default all");
    add_output_option(command, fabric_.output, {"text", "json", "html"});
    command.add_option("--seconds", fabric_.seconds, "Of load each way; 0 for the light test")
        ->check(CLI::Range(0.0, 5.0).description(""))
        ->capture_default_str();
    command.add_flag("--force", fabric_.force, "Put nodes that run GPU pods under load too");
    command.add_option("--switch-label", fabric_.switch_label, "The node label that names its switch")
        ->type_name("LABEL");
    add_cluster_options(command);
    command.footer("Exits 0 if the links work, 1 if it names a fault, and 2 if a node or link could not be tested.");
  }

  void add_check() {
    CLI::App& command = add("check", "Run the preflight on nodes", [this] { return cli::check(kubectl_, node_); });
    command.add_option("NODE", node_.nodes)->required();
    command.add_option("--level", node_.level, "How deep to look")
        ->check(CLI::IsMember({"quick", "standard", "burn-in"}))
        ->capture_default_str();
    command.add_option("--duration", node_.duration, "How long a burn-in runs")
        ->type_name("SECONDS")
        ->check(CLI::Range(1, 1'000'000).description(""))
        ->capture_default_str();
    command.add_option("--wait", node_.wait_seconds, "How long to wait for a node's GPUs to be free")
        ->type_name("SECONDS")
        ->check(CLI::Range(1, 1'000'000).description(""))
        ->capture_default_str();
    add_cluster_options(command);
    command.footer("Exits 0 if all pass, 1 if one fails, and 2 if one could not be checked.");
  }

  void add_request(const std::string& name, const std::string& description) {
    CLI::App& command = add(name, description, [this, name] { return cli::ask_for(name, kubectl_, node_); });
    command.add_option("NODE", node_.nodes)->required();
    add_cluster_options(command);
  }

  void add_doctor() {
    CLI::App& command = add_report("doctor", "Check whichrank's installation in a cluster", cli::doctor);
    command.add_option("--canary-seconds", report_.canary_seconds, "How long to wait for a canary pod; 0 starts none")
        ->type_name("SECONDS")
        ->check(CLI::Range(0, 3600).description(""))
        ->capture_default_str();
    command.footer("Exits 0 if nothing is broken, 1 if something is, and 2 if something could not be checked.");
  }

  void add_explain() {
    CLI::App& command =
        add("explain", "Describe a reason or a cause, or list them all", [this] { return cli::explain(explain_); });
    command.add_option("NAME", explain_.name, "Such as CollectiveTimeout or acs-enabled")->type_name("REASON|CAUSE");
    command.add_flag("--markdown", explain_.markdown, "Print the whole reference page");
    add_rules_option(command, explain_.rule_files);
  }

  CLI::App app_;
  std::map<const CLI::App*, Action> actions_;
  cli::Kubectl kubectl_;
  cli::DiagnoseOptions diagnose_;
  cli::RunOptions run_;
  cli::JobsOptions jobs_;
  cli::TopOptions top_;
  cli::StacksOptions stacks_;
  cli::FabricOptions fabric_;
  cli::NodeOptions node_;
  cli::BundleOptions bundle_;
  cli::ReportOptions report_;
  cli::ExplainOptions explain_;
  std::string shell_;
};

}  // namespace

int main(int argc, char** argv) {
  set_log_name("whichrank");  // also when kubectl runs it by another name
  const std::string_view program = argc > 0 ? argv[0] : "";
  CommandLine command_line(program.ends_with("kubectl-whichrank") ? "kubectl whichrank" : "whichrank");
  const bool asked_by_kubectl = program.ends_with("kubectl_complete-whichrank");
  const bool asked_by_shell = argc > 1 && std::string_view(argv[1]) == "__complete";
  const Result<int> status =
      asked_by_kubectl || asked_by_shell
          ? cli::complete(command_line.grammar(), {argv + (asked_by_kubectl ? 1 : 2), argv + argc})
          : command_line.run(argc, argv);
  if (status) return *status;
  log(status.error().message);
  return cli::kExitBadInput;
}
