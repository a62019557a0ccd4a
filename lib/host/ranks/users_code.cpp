#include "lib/host/ranks/users_code.h"

#include <algorithm>

#include "lib/model/library_code.h"

namespace whichrank::host {
namespace {

constexpr std::string_view kPackagesFolder = "-packages/";

// Packages that trainers are built on, or that run threads inside them. Of an installed program, any other is its own.
constexpr std::string_view kFrameworks[] = {"accelerate",
                                            "aiohttp",
                                            "anyio",
                                            "apex",
                                            "boto3",
                                            "botocore",
                                            "click",
                                            "cupy",
                                            "datasets",
                                            "deepspeed",
                                            "fastapi",
                                            "filelock",
                                            "fire",
                                            "flash_attn",
                                            "flax",
                                            "fsspec",
                                            "grpc",
                                            "httpcore",
                                            "httpx",
                                            "huggingface_hub",
                                            "hydra",
                                            "jax",
                                            "lightning",
                                            "lightning_fabric",
                                            "megatron",
                                            "mlflow",
                                            "mpi4py",
                                            "numpy",
                                            "pandas",
                                            "peft",
                                            "PIL",
                                            "pyarrow",
                                            "pytorch_lightning",
                                            "ray",
                                            "requests",
                                            "s3fs",
                                            "safetensors",
                                            "sentry_sdk",
                                            "sglang",
                                            "starlette",
                                            "sympy",
                                            "tensorboard",
                                            "tensorflow",
                                            "torch",
                                            "torchdata",
                                            "torchmetrics",
                                            "torchvision",
                                            "tqdm",
                                            "transformer_engine",
                                            "transformers",
                                            "triton",
                                            "typer",
                                            "urllib3",
                                            "uvicorn",
                                            "uvloop",
                                            "vllm",
                                            "wandb",
                                            "webdataset",
                                            "zmq"};

// The C and C++ libraries, and what the compiler takes from their headers.
constexpr std::string_view kSystemModules[] = {
    "/libc.so",  "/libc-",  "/libpthread",   "/libstdc++", "/libc++",     "/libgcc", "/libgomp",
    "/ld-linux", "/libffi", "/lib-dynload/", "/libpython", "/bin/python", "[vdso]"};
constexpr std::string_view kFrameworkLibraries[] = {"/libtorch",  "/libc10",  "/libgloo",   "/libnccl",
                                                    "/librccl",   "/libcuda", "/libcublas", "/libcudnn",
                                                    "/libamdhip", "/libhsa",  "/libmpi",    "/libopen-pal"};
constexpr std::string_view kSystemSources[] = {"/usr/include/", "/include/c++/", "/lib/gcc/", "/sysdeps/"};

// As pip writes one: a file in `bin` that only calls a package's function.
bool is_console_script(const Frame& frame) {
  const std::size_t name = frame.file.rfind('/');
  return name != std::string::npos && !frame.file.ends_with(".py") &&
         ("/" + frame.file.substr(0, name)).ends_with("/bin") && frame.function == "<module>";
}

bool is_in_own_package(std::string_view file) {
  const std::size_t folder = file.rfind(kPackagesFolder);
  if (folder == std::string_view::npos) return false;
  const std::string_view path = file.substr(folder + kPackagesFolder.size());
  return std::ranges::count(kFrameworks, path.substr(0, path.find('/'))) == 0 &&
         !is_library_code("/" + std::string(path));
}

}  // namespace

bool is_installed_program(const Frames& main) {
  return !main.empty() && std::ranges::all_of(main, [](const Frame& frame) {
    return is_library_code(frame.file) || is_console_script(frame);
  });
}

void mark_users_frames(Frames& python, bool is_installed) {
  for (Frame& frame : python)
    frame.is_users = !is_library_code(frame.file) || (is_installed && is_in_own_package(frame.file));
}

void mark_users_native_frames(Frames& native) {
  const auto has_any = [](std::string_view path, const auto& parts) {
    return std::ranges::any_of(parts, [&](std::string_view part) { return path.find(part) != std::string_view::npos; });
  };
  for (Frame& frame : native) {
    frame.is_users = !frame.function.empty() && !frame.function.starts_with("std::") &&
                     !has_any(frame.module, kSystemModules) && !has_any(frame.module, kFrameworkLibraries) &&
                     !has_any(frame.file, kSystemSources) &&
                     (!is_library_code(frame.module) || is_in_own_package(frame.module));
  }
}

const Frame* installed_frame_inside_users(const Frames& python) {
  const auto users = std::ranges::find_if(python, &Frame::is_users);
  const auto found = std::ranges::find_if(python.begin(), users, is_in_own_package, &Frame::file);
  return users == python.end() || found == users ? nullptr : &*found;
}

bool has_users_frame(const Frames& frames) { return std::ranges::any_of(frames, &Frame::is_users); }

}  // namespace whichrank::host
