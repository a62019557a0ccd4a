# shellcheck shell=bash
# Shared by the tests that are scripts. They run from the project's root.

BIN=${BIN:-$PWD/build/bin}

skip() {
  echo "SKIPPED: $*"
  exit 77
}

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

need_root() { ((EUID == 0)) || skip "this test needs root"; }

# expect_equal WHAT ACTUAL EXPECTED
expect_equal() {
  [[ $2 == "$3" ]] || fail "$1: got '$2', wanted '$3'"
  echo "ok: $1"
}

# expect_match WHAT TEXT REGEX
expect_match() {
  [[ $2 =~ $3 ]] || fail "$1: nothing matches '$3' in:"$'\n'"$2"
  echo "ok: $1"
}

# eventually SECONDS WHAT COMMAND...: retries until COMMAND succeeds. PATIENCE multiplies the seconds.
eventually() {
  local deadline=$((SECONDS + $1 * ${PATIENCE:-1})) what=$2
  shift 2
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { "$@" || fail "timed out waiting for: $what"; }
    sleep 1
  done
  echo "ok: $what"
}
