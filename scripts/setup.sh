# shellcheck shell=bash
# Sourced by the other scripts. Each need_* installs what is missing, and says so.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 1
tools=${TABMUX_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/tabmux-dev}
# shellcheck disable=SC2034
target=${CARGO_TARGET_DIR:-$PWD/target}

say() { printf '\n== %s\n' "$*" >&2; }
fail() { printf '%s\n' "$@" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }

# need_debian COMMAND:PACKAGE...
need_debian() {
  local pair missing=() sudo=()
  for pair; do have "${pair%%:*}" || missing+=("${pair#*:}"); done
  [ ${#missing[@]} -gt 0 ] || return 0
  have apt-get || fail "Missing: ${missing[*]} (Debian's names)." "Install them, then run this again."
  say "Installing with apt-get: ${missing[*]}"
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# from_conda_forge NAME PACKAGE...: makes $tools/NAME, or fails if there is no conda client.
from_conda_forge() {
  local prefix=$tools/$1 client
  shift
  [ ! -e "$prefix/.complete" ] || return 0
  for client in micromamba mamba conda; do
    have $client || continue
    say "Installing from conda-forge into $prefix: $*"
    rm -rf "$prefix"
    $client create -y -q -p "$prefix" --override-channels -c conda-forge "$@" >&2 && touch "$prefix/.complete"
    return
  done
  return 1
}

need_rust() {
  need_debian cc:build-essential
  have cargo && return
  from_conda_forge rust 'rust>=1.95' || fail "Rust 1.95 or later is missing." "Install it from https://rustup.rs, then run this again."
  PATH=$tools/rust/bin:$PATH
}

# The newest CDP clients need Node.js 24.
need_node() {
  if ! have node || [ "$(node -p 'parseInt(process.versions.node)')" -lt 24 ]; then
    from_conda_forge node nodejs=24 || node_from_its_makers
    PATH=$tools/node/bin:$PATH
  fi
  cmp -s package-lock.json node_modules/.installed-lock && return
  say "Installing the stock CDP clients and linters into node_modules"
  npm ci --no-audit --no-fund --loglevel=error >&2
  cp package-lock.json node_modules/.installed-lock
}

# The tests run these by their full paths, and only in a network with loopback alone.
need_agent_hosts() {
  cmp -s e2e/hosts/package-lock.json e2e/hosts/node_modules/.installed-lock && return
  say "Installing Claude Code, Codex and Gemini CLI into e2e/hosts/node_modules"
  npm ci --prefix e2e/hosts --ignore-scripts --no-audit --no-fund --loglevel=error >&2
  cp e2e/hosts/package-lock.json e2e/hosts/node_modules/.installed-lock
}

need_tools() {
  cmp -s e2e/tools/package-lock.json e2e/tools/node_modules/.installed-lock && return
  say "Installing Karma, Lighthouse, Stagehand, Vitest and an old Playwright into e2e/tools/node_modules"
  npm ci --prefix e2e/tools --ignore-scripts --no-audit --no-fund --loglevel=error >&2
  cp e2e/tools/package-lock.json e2e/tools/node_modules/.installed-lock
}

# The tests sign in to these. Python's are in the checkout's build folder, which the tests' user can reach.
need_apps() {
  if ! cmp -s e2e/apps/package-lock.json e2e/apps/node_modules/.installed-lock; then
    say "Installing Node-RED into e2e/apps/node_modules"
    npm ci --prefix e2e/apps --ignore-scripts --no-audit --no-fund --loglevel=error >&2
    cp e2e/apps/package-lock.json e2e/apps/node_modules/.installed-lock
  fi
  [ ! -x target/apps/bin/django-admin ] || [ ! -x target/apps/bin/jupyter-server ] || return 0
  say "Installing Django and Jupyter into target/apps"
  need_venv
  /usr/bin/python3 -m venv target/apps
  target/apps/bin/pip install --quiet django==5.2.20 jupyter-server==2.21.3 >&2
}

# Uses the browser that tabmux finds. With none, it installs Debian's, or without root downloads Playwright's.
need_chrome() {
  need_debian ps:procps
  if isolated "$target/debug/tabmux" config --json 2>/dev/null | grep -q '"chrome":"'; then
    return 0
  fi
  if have apt-get && { [ "$(id -u)" = 0 ] || sudo -n true 2>/dev/null; }; then
    need_debian chromium:chromium
    return
  fi
  say "Using Playwright's Chromium in $tools/playwright"
  PLAYWRIGHT_BROWSERS_PATH=$tools/playwright node_modules/.bin/playwright-core install --no-shell chromium >&2 ||
    fail "No Chrome is installed, and Playwright's could not be downloaded." "Install Chrome or Chromium, then run this again."
  TEST_CHROME=$(PLAYWRIGHT_BROWSERS_PATH=$tools/playwright node -p 'require("playwright-core").chromium.executablePath()')
}

need_actionlint() {
  from_conda_forge actionlint actionlint || fail "actionlint comes from conda-forge." "Install micromamba, then run this again."
  PATH=$PATH:$tools/actionlint/bin
}

need_cluster_tools() {
  need_debian /usr/sbin/haproxy:haproxy
  from_conda_forge cluster kubernetes-server kubernetes-helm kubernetes-client etcd ||
    fail "Helm and kube-apiserver come from conda-forge." "Install micromamba, then run this again."
  PATH=$PATH:$tools/cluster/bin:/usr/sbin
}

need_venv() {
  /usr/bin/python3 -c 'import ensurepip' 2>/dev/null || need_debian python3-venv:python3-venv
}

need_schemathesis() {
  if [ ! -x "$tools/schemathesis/bin/schemathesis" ]; then
    say "Installing schemathesis into $tools/schemathesis"
    need_venv
    /usr/bin/python3 -m venv "$tools/schemathesis"
    "$tools/schemathesis/bin/pip" install --quiet schemathesis==4.32.5 >&2
  fi
  PATH=$PATH:$tools/schemathesis/bin
}

# It is in the checkout's build folder, which the tests' user can reach.
need_browser_use() {
  [ ! -x target/browser-use/bin/browser-use ] || [ ! -x target/browser-use/bin/playwright ] || return 0
  say "Installing browser-use and Playwright for Python into target/browser-use"
  need_venv
  /usr/bin/python3 -m venv target/browser-use
  target/browser-use/bin/pip install --quiet browser-use==0.13.14 playwright==1.66.1 >&2
}

node_from_its_makers() {
  local version=v24.16.0 system
  system=$(uname -sm | tr 'A-Z ' 'a-z-' | sed 's/x86_64/x64/; s/aarch64/arm64/')
  say "Installing Node.js $version from nodejs.org into $tools/node"
  mkdir -p "$tools/node"
  curl -fsSL "https://nodejs.org/dist/$version/node-$version-$system.tar.gz" | tar -xz --strip-components=1 -C "$tools/node" ||
    fail "Node.js 24 or later is missing, and could not be downloaded." "Install it, then run this again."
  touch "$tools/node/.complete"
}

# isolated COMMAND...: runs it with a scratch HOME and TABMUX_HOME, and next to nothing else in its environment.
isolated() {
  local scratch status=0
  scratch=$(mktemp -d)
  env -i PATH="$PATH" HOME="$scratch" TABMUX_HOME="$scratch/tabmux" TERM="${TERM:-dumb}" TEST_CHROME="${TEST_CHROME:-}" \
    NODE_COMPILE_CACHE="$scratch/compiled" "$@" || status=$?
  rm -rf "$scratch"
  return $status
}

# as_ordinary_user BINARY COMMAND...: like `isolated`, with BINARY as TABMUX_BIN, and never as root.
# Where the system allows, the network has loopback alone, so that Chrome needs no flags to keep it off the internet.
as_ordinary_user() {
  local binary=$1 own_network=(unshare --user --map-current-user --net --keep-caps)
  shift
  if [ "$(id -u)" = 0 ]; then
    need_debian ip:iproute2
    isolated unshare --net --mount scripts/as-nobody "$binary" "$@"
  elif "${own_network[@]}" ip link set lo up 2>/dev/null; then
    isolated TABMUX_BIN="$binary" "${own_network[@]}" \
      sh -c 'ip link set lo up && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"' sh "$@"
  else
    isolated TABMUX_BIN="$binary" "$@"
  fi
}
