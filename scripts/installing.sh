# shellcheck shell=bash
# What scripts/setup and scripts/setup-real share. Each says in $sets what is wanted.
sets=

say() { echo "setup: $*" >&2; }
die() { say "$@"; exit 1; }

# The lines of a list that belong to the chosen sets, without the set.
needs() {
  awk -v sets=" $sets " 'NF && index(sets, " " $1 " ") { sub(/^[^ \t]+[ \t]+/, ""); print }' "scripts/needs/$1.txt" |
    sort --unique
}

# install_once FOLDER WANTED COMMAND...: runs COMMAND unless FOLDER has received each line of WANTED.
install_once() {
  local folder=$HIPLEAK_TOOLS/$1 wanted=$2
  shift 2
  [[ -n $wanted ]] || return 0
  if [[ -f $folder/.installed ]] && ! grep -qvxFf "$folder/.installed" <<<"$wanted"; then return; fi
  say "installing into $folder: ${wanted//$'\n'/ }"
  local packages
  read -ra packages <<<"${wanted//$'\n'/ }"
  "$@" "$folder" "${packages[@]}" </dev/null
  echo "$wanted" >>"$folder/.installed"
}
