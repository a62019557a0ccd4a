#pragma once

// The fields of an observation that the reader of a log fills in, for the judge and for rules' templates.
namespace whichrank::diagnosis::field {

inline constexpr const char* kDetail = "detail";        // the message's own words
inline constexpr const char* kRemedy = "remedy";        // what the message tells its reader to do
inline constexpr const char* kCode = "code";            // the user's innermost line: "train.py:30 in main"
inline constexpr const char* kWrapper = "wrapper";      // the exception that was raised from this one
inline constexpr const char* kException = "exception";  // its type
inline constexpr const char* kExitCode = "exit_code";
inline constexpr const char* kTerminate =
    "terminate";  // the C++ runtime printed it, for an exception that nothing caught
inline constexpr const char* kSuperseded = "superseded";  // its process then raised an exception of another type

// How its traceback was printed, if it had one.
inline constexpr const char* kTraceback = "traceback";
inline constexpr const char* kPlain = "plain";          // by Python itself
inline constexpr const char* kLogged = "logged";        // by a logger, as an error
inline constexpr const char* kMentioned = "mentioned";  // after a sentence that is not about an error

// An inference engine's number for the process. It is a rank unless several engines are among the evidence.
inline constexpr const char* kWorker = "worker";
inline constexpr const char* kForSeveral = "for_several";  // Ray printed it once, for several processes
inline constexpr const char* kRecurs = "recurs";           // the process has gone on from it before
inline constexpr const char* kAtEnd = "at_end";            // a whole file ends in it
inline constexpr const char* kLastLine = "last_line";      // of a message that came several times in a whole file
inline constexpr const char* kLabel = "label";             // "host" or "task", in a file that several wrote to

inline constexpr const char* kOthersDropped = "others_dropped";  // other ranks printed it too, and were not kept apart

// A program starts after it, in a log that may have been appended to.
inline constexpr const char* kEarlierRun = "earlier_run";
inline constexpr const char* kCertain = "certain";
inline constexpr const char* kPossible = "possible";

// What the job runs on, which picks the next step.
inline constexpr const char* kFramework = "framework";
inline constexpr const char* kFabric = "fabric";
inline constexpr const char* kScheduler = "scheduler";

}  // namespace whichrank::diagnosis::field
