#include <fmt/core.h>

#include <random>

#include "lib/base/text.h"
#include "lib/evidence/mask.h"
#include "tests/lib/diagnosis/engine.h"

namespace whichrank::test {
namespace {

using diagnosis::mask_secrets;

constexpr std::string_view kHex = "0123456789abcdef";
constexpr std::string_view kBase62 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
constexpr std::string_view kBase64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

std::string drawn(std::mt19937& random, std::string_view alphabet, std::size_t size) {
  std::string text;
  while (text.size() < size) text += alphabet[random() % alphabet.size()];
  return text;
}

// Too short or too plain to be known by its form.
std::string password(std::mt19937& random) {
  return "Zq" + drawn(random, random() % 2 == 0 ? kHex : "qzxjw0189!#%*._~", 7 + random() % 6) + "7";
}

bool shows_part_of(const std::string& text, const std::string& secret) {
  constexpr std::size_t kPart = 7;
  for (std::size_t at = 0; at + kPart <= secret.size(); ++at) {
    if (text.find(secret.substr(at, kPart)) != std::string::npos) return true;
  }
  return false;
}

// All that is kept of a log that ends in `message`, at some distance from the start of its line.
std::string all_that_leaves(const std::string& message, std::size_t padding) {
  std::string words;
  while (words.size() < padding) words += "so ";
  const std::string log = traceback("[rank1]: ", "a.py", "ValueError: " + words + message) + words + message +
                          " returned non-zero exit status 137. Try again with " + message + "\n";
  return encode_digest(digest_of("w", log)) + dump_json(to_json(diagnose_log(log)));
}

TEST(Masking, HidesEveryNamedSecretInEverySyntax) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the cases must repeat
  for (const char* name :
       {"WANDB_KEY", "AZURE_STORAGE_KEY", "openai_key", "apiKey", "x-api-key", "hf_token", "PGPASSWORD", "DB_PASS",
        "client_secret", "credentials", "Cookie", "AWS_ACCESS_KEY_ID", "GITHUB_PAT", "wandb.key", "API_KEY_2",
        "DB_PASSWORD_PROD", "AccountKey", "Authorization", "OPENAI_API_KEYS"}) {
    for (const char* syntax : {"{}={}",
                               "export {}=\"{}\"",
                               "{}: {}",
                               "{} = '{}'",
                               "{{'{}': '{}', 'a': 1}}",
                               R"({{"{}":"{}"}})",
                               R"("{{\"{}\": \"{}\"}}")",
                               "--{} {}",
                               "--{}={}",
                               "['run', '--{}', '{}']",
                               "['-H', '{}: {}']",
                               "https://h/p?a=1&{}={}&b=2",
                               "os.environ['{}'] = '{}'",
                               "[('{}', '{}')]",
                               "{} ........ {}",
                               "{}=b'{}'",
                               "{{'name': '{}', 'value': '{}'}}",
                               "a=1;{}={};b=2",
                               "Namespace({}='{} x', a=1)",
                               "config set {} {}",
                               "{}: str = '{}'",
                               "{}: Optional[str] = '{}'",
                               "<a><{0}>{1}</{0}></a>",
                               "ENV {} {}",
                               "| {} | {} |",
                               "{}=abc,{}",
                               "wrong {} provided: {}",
                               "using {} {} now",
                               "with {} '{}'"}) {
      const std::string secret = password(random);
      const std::string message = fmt::format(fmt::runtime(syntax), name, secret);
      EXPECT_FALSE(shows_part_of(all_that_leaves(message, random() % 420), secret)) << message;
    }
  }
}

TEST(Masking, HidesCredentialsInCommandsAndUrls) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): the cases must repeat
  for (const char* command : {"curl -s -u bob:{} https://h",
                              "/usr/bin/curl --user bob:{}",
                              "curl -ubob:{}",
                              "curl -su bob:{} h",
                              "curl -fsSLubob:{}",
                              "zip -rP {} a.zip",
                              "env HTTPS_PROXY=bob:{}@proxy:3128",
                              "migrate bob:{}@tcp(db:3306)/x",
                              "wandb login {}",
                              "wandb login --relogin {}",
                              "docker login -u bob -p {} registry",
                              "helm registry login r -p {}",
                              "mysql -u root -p{} db",
                              "sshpass -p {} ssh -p 22 h",
                              "redis-cli -h h -a {}",
                              "unzip -P {} a.zip",
                              "aws configure set aws_secret_access_key {}",
                              "git clone https://{}@github.com/a/b",
                              "psql postgresql://bob:{}@db/x",
                              "redis-cli -u redis://:{}@h",
                              "wget https://h/x?key={}",
                              "pip install -i https://bob:a/{}@h/simple x"}) {
    for (int repeat = 0; repeat < 4; ++repeat) {
      const std::string secret = password(random);
      const std::string line = fmt::format(fmt::runtime(command), secret);
      for (const std::string& form :
           {line, "['" + join(split(line, ' '), "', '") + "']", "[\"" + join(split(line, ' '), "\",\"") + "\"]"}) {
        EXPECT_FALSE(shows_part_of(all_that_leaves("Command '" + form + "'", random() % 420), secret)) << form;
      }
    }
  }
}

TEST(Masking, HidesSecretsInSentencesAndCalls) {
  std::mt19937 random(4);  // NOLINT(bugprone-random-generator-seed): the cases must repeat
  const auto uuid = [&] { return drawn(random, kHex, 8) + "-1234-4abc-9def-" + drawn(random, kHex, 12); };
  for (const char* kind : {"API key", "api key", "access key", "License Key", "access token", "password"}) {
    for (const char* sentence : {"Invalid {}: {}", "Incorrect {} provided: {}. See the docs", "the {} '{}' is wrong",
                                 "your {} is {}", "{} {} was refused"}) {
      for (const std::string& secret : {password(random), uuid()}) {
        const std::string message = fmt::format(fmt::runtime(sentence), kind, secret);
        EXPECT_FALSE(shows_part_of(all_that_leaves(message, random() % 420), secret)) << message;
      }
    }
  }
  for (const char* form : {"HTTPBasicAuth('bob', '{}')", "PlainCredentials(\"bob\", \"{}\")", "password: {}",
                           "machine h login bob password {}", "CREATE USER bob WITH PASSWORD '{}'",
                           "passphrase: correct horse {}, user: bob"}) {
    for (const std::string& secret : {password(random), drawn(random, "qzxjw", 9)}) {
      const std::string message = fmt::format(fmt::runtime(form), secret);
      EXPECT_FALSE(shows_part_of(all_that_leaves(message, random() % 420), secret)) << message;
    }
  }
}

TEST(Masking, KeepsWhatAMessageSaysAboutASecret) {
  for (const char* name : {"HF_TOKEN", "Invalid token", "Invalid API key", "password", "errors.NoSuchKey"}) {
    for (const char* complaint : {"expired", "unbound variable", "not set", "Field required", "parameter not set"}) {
      for (const char* syntax : {"run.sh: line 4: {}: {}", "ValueError: {}: {}.", "{} is {}", "| {} | {} |"}) {
        const std::string message = fmt::format(fmt::runtime(syntax), name, complaint);
        EXPECT_EQ(mask_secrets(message), message);
      }
      EXPECT_EQ(mask_secrets(fmt::format("{}: {}7X", name, split(complaint, ' ')[0])), fmt::format("{}: ***", name));
    }
  }
  EXPECT_EQ(mask_secrets("bad password: abc123 for user bob"), "bad password: *** for user bob");
}

// A few random values look like words by chance.
TEST(Masking, HidesNearlyAllRandomValuesUnderUnknownNames) {
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): the cases must repeat
  for (const auto& [alphabet, size] : {std::pair{kHex, 32}, {kHex, 40}, {kBase62, 32}, {kBase64, 40}, {kBase64, 86}}) {
    int shown = 0;
    for (int i = 0; i < 1000; ++i) {
      const std::string secret = drawn(random, alphabet, size);
      shown += mask_secrets("{'ACME': '" + secret + "'} was refused").find(secret) != std::string::npos ? 1 : 0;
    }
    EXPECT_LE(shown, 20) << size << " of " << alphabet;
  }
}

TEST(Masking, KeepsWhatStandsAroundASecret) {
  EXPECT_EQ(mask_secrets("WANDB_API_KEY=abc123 HF_TOKEN: xyz x=1"), "WANDB_API_KEY=*** HF_TOKEN: *** x=1");
  EXPECT_EQ(mask_secrets(R"({"password": "a b", "user": "c"})"), R"({"password": ***, "user": "c"})");
  EXPECT_EQ(mask_secrets("https://me:pa55@host/x?X-Amz-Signature=f00&a=1"),
            "https://me:***@host/x?X-Amz-Signature=***&a=1");
  EXPECT_EQ(mask_secrets("Authorization: Basic dXNlcjpwYXNz"), "Authorization: Basic ***");
  EXPECT_EQ(mask_secrets("['--hf-token', 'abc'] --secret xyz"), "['--hf-token', '***'] --secret ***");
  EXPECT_EQ(mask_secrets("id AKIA" + std::string(16, 'Z') + " used"), "id *** used");
  EXPECT_EQ(mask_secrets("sshpass -p abc ssh -p 22 h"), "sshpass -p *** ssh -p 22 h");
  EXPECT_EQ(mask_secrets("get(url, auth=('bob', 'abc'), timeout=3)"), "get(url, auth=***, timeout=3)");
  EXPECT_EQ(mask_secrets("echo abc | docker login --password-stdin"), "echo *** | docker login --password-stdin");
  EXPECT_EQ(mask_secrets("'Cookie: a=1; b=2' was sent"), "'Cookie: ***' was sent");
}

TEST(Masking, LeavesOrdinaryTextAlone) {
  for (const char* plain : {
           "tokens_per_second=4000 tokenizer: gpt2 time_per_token=0.02 max_new_tokens=512",
           "pad_token='[PAD]', eos_token='</s>', bos_token_id=1, use_auth_token=True, token=None",
           "KeyError: 'key'",
           "Replace eos token: <|im_end|>; #cached-token: 7; death_sig=15",
           "KeyError: 'HF_TOKEN'",
           "by key '0', lkey 0x24, rkey=0x1f, key: /default_pg/0//cuda//0, text_key='text'",
           R"({"key": "run_stop"} HF_TOKEN_PATH=/run/token PWD=/workspace forward_pass: 3 ms)",
           "Missing key(s) in state_dict: \"model.layers.0.self_attn.q_proj.weight\"",
           "comm 0x55d0c2a3b010 rank 0 nranks 8 commId 0x9c3f1b7e2a4d8f60 commHash 0x9c3f1b7e2a4d8f60",
           "commit 0e9e39f249a16976918f6564b8830bc894c89659, actor_id=5f1c3e0a9b7d4c2e8a6f1b3d01000000",
           "/hub/models--meta-llama--Llama-3.1-8B/snapshots/0e9e39f249a16976918f6564b8830bc894c89659/config.json",
           "pod llm-worker-7d9f8c6b5d-x7k2p on GPU-8f3c1a2e-9b7d-4c2e-8a6f-1b3d5e7f9a0c",
           "Qwen/Qwen3-235B-A22B-Instruct-2507-FP8 Qwen2VLForConditionalGeneration",
           "ncclDevKernel_AllReduce_Sum_f32_RING_LL",
           "libc10.so(_ZN3c105ErrorC2ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE+0x6c)",
           "python -u train.py -p 8; mkdir -p out; ssh -p 22 git@host; ssh://git@host/a; http://host:8000/a@b",
           "Missing key lr full_key: model.optimizer.lr",
           "botocore.errorfactory.NoSuchKey: An error occurred; InvalidToken: Signature has expired",
           "Missing keys: a.b, max_tokens: 512, has_key('lr'), Unexpected token 'x', secret 'hf-token-v2' not found",
           "image:tag@sha256:0e9e, INFO:root:bob@host, memcpy@GLIBC_2.14, curl -XPUT h, password authentication failed",
           "wandb login failed; mysql -p db",
       }) {
    EXPECT_EQ(mask_secrets(plain), plain);
  }
}

TEST(Masking, ChangesNoVerdict) {
  for (const std::string& name : recording_names()) {
    Files files = recording(name);
    const std::string clean = gist(diagnose(files));
    for (auto& [file, text] : files) {
      if (!file.ends_with(".log")) continue;
      std::string masked;
      for (std::size_t at = 0, end = 0; at < text.size(); at = end + 1) {
        end = std::min(text.find('\n', at), text.size());
        masked += mask_secrets(std::string_view(text).substr(at, end - at)) + "\n";
      }
      text = masked;
    }
    EXPECT_EQ(gist(diagnose(files)), clean) << name;
  }
}

}  // namespace
}  // namespace whichrank::test
