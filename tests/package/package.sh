#!/usr/bin/env bash
# Each package works when it is unpacked outside the checkout, and says all that it needs.
set -euo pipefail
source tests/support/lib.sh
command -v dpkg-shlibdeps >/dev/null || skip "this test needs Debian's dpkg-dev"
[[ -e build/lib/whichrank/cuda.so && -e build/lib/whichrank/hip.so ]] || skip "this test needs both GPU modules"

project=$PWD
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# A checkout of its own, so that the real build folder stays as it is.
mkdir -p "$work/partial/build" && cp -r scripts "$work/partial"
echo "the CUDA module" >"$work/partial/build/missing-modules.txt"
for script in package image; do
  if said=$("$work/partial/scripts/$script" --no-build 2>&1); then fail "scripts/$script took a build that lacks a module"; fi
  expect_match "scripts/$script refuses a build that lacks a module" "$said" 'lacks:.*the CUDA module'
done

scripts/package --no-build --into "$work"
cd "$work"

# The libraries that these files link to, but for the C and C++ runtimes.
needed_by() { readelf -d "$@" | sed -n 's/.*NEEDED.*\[\(.*\)\]/\1/p' | grep -vE '^(ld-linux|lib(c|m|dl|pthread|stdc\+\+|gcc_s)\.so)' | sort -u; }

# probes PREFIX: the preflight finds the CUDA module there, and drives the fake driver's GPUs through it.
probes() {
  expect_match "the preflight in $1 probes GPUs" \
    "$(LD_LIBRARY_PATH=$project/build/tests/preflight/fake_driver "$1/bin/whichrank-preflight" --only gpu-ipc 2>&1)" 'pass +gpu-ipc'
}

# reads_stacks PREFIX
reads_stacks() {
  expect_match "py-spy in $1 starts" "$("$1/lib/whichrank/py-spy" --version)" '^py-spy [0-9]'
  expect_equal "and so does the inspector" "$("$1/lib/whichrank/whichrank-inspect" $$)" '{}'
}

dpkg-deb --extract whichrank_*.deb debian
PATH=$work/debian/usr/bin:/usr/bin:/bin "$project/tests/package/installed.sh" "$project"
probes debian/usr
reads_stacks debian/usr
expect_equal "three shells have completion" "$(find debian/usr/share/{bash-completion,zsh,fish} -type f | wc -l)" 3
depends=$(dpkg-deb --field whichrank_*.deb Depends)
for library in $(needed_by debian/usr/bin/* debian/usr/lib/whichrank/*); do
  owner=$(dpkg-query --search "*/$(g++ -print-multiarch)/$library" | sed -n '1s/:.*//p')
  expect_match "the package depends on $library" "$depends" "(^| )${owner//+/\\+}( |,|$)"
done
expect_match "AMD's runtime comes with the HIP module" "$(dpkg-deb --field whichrank-rocm_*.deb Depends)" libamdhip64
[[ $depends != *amdhip* ]] || fail "the main package depends on AMD's runtime"

mkdir tarball && tar -C tarball --strip-components 1 -xf whichrank-*.tar.gz
PATH=$work/tarball/bin:/usr/bin:/bin "$project/tests/package/installed.sh" "$project"
probes tarball
reads_stacks tarball
expect_equal "the tarball lists exactly the libraries that it needs" \
  "$(grep -o 'lib[^` ]*\.so\.[0-9.]*' tarball/README.md | sort)" "$(needed_by tarball/bin/* tarball/lib/whichrank/*)"

field() { sed -n "s/^ *$1: .*\"\(.*\)\".*/\1/p" whichrank.yaml; }
archive=$(field uri | sed 's|^file://||')
expect_equal "Krew's manifest has its archive's checksum" "$(sha256sum <"$archive")" "$(field sha256)  -"
mkdir krew && tar -C krew -xf "$archive"
plugin=krew/$(dirname "$(field files)")/kubectl-whichrank
expect_match "Krew's program loads no library" "$(file "$plugin")" 'statically linked'
expect_match "and names the rank" "$("$plugin" diagnose "$project/tests/recordings/jobs/stall/input" || true)" 'Rank 2 '

version=$("$plugin" --version)
expect_equal "the chart has the programs' version" \
  "$(sed -n 's/^\(appV\|v\)ersion: /whichrank /p' "$project/charts/whichrank/Chart.yaml" | uniq)" "$version"
