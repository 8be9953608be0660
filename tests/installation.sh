#!/usr/bin/env bash
# Installs the wheel, the sdist and the git repository's HEAD outside the checkout, and uses each as a user would.
# Usage: tests/installation.sh PYTHON...    The first one builds, and needs the package `build`.
set -euo pipefail
checkout="$(cd "$(dirname "$0")/.." && pwd)"
work="$(mktemp -d)"
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
unset NUMBA_CACHE_DIR XDG_CACHE_HOME XDG_CONFIG_HOME MPLCONFIGDIR PYTHONPATH

# Root may write anywhere, so it gives that up.
as_user() {
    if [ "$(id -u)" = 0 ]; then setpriv --bounding-set=-all --inh-caps=-all "$@"; else "$@"; fi
}

# Runs a command in the current folder, and shows its output only if it fails.
check() {
    printf '  %s: ' "$1"
    shift
    "$@" > log.txt 2>&1 || { echo FAILED; cat log.txt; exit 1; }
    echo ok
}

"$1" -m build --outdir "$work/dist" "$checkout" > "$work/build.txt" 2>&1 || { cat "$work/build.txt"; exit 1; }

for python in "$@"; do
    "$python" --version
    place="$(mktemp -d "$work/python.XXXX")"
    "$python" -m venv "$place/venv"
    command="$place/venv/bin/mcmc-shape"
    pip=("$place/venv/bin/python" -m pip --quiet --disable-pip-version-check)
    cd "$place"
    for source in "git+file://$checkout" "$work"/dist/*.tar.gz "$work"/dist/*.whl; do
        "${pip[@]}" uninstall --yes mcmc-shape > /dev/null 2>&1
        check "install ${source#"$work/dist/"}" "${pip[@]}" install "$source"
        check demo "$command" demo --out demo --overwrite
    done

    # A scan needs the compiled loops, and a study needs worker processes.
    printf 'id,landmarks,surface\nclicked,landmarks.json,\nscanned,landmarks.json,truth.vtp\n' > demo/cases.csv
    study=("$command" batch demo/model.h5 demo/cases.csv --model-landmarks demo/model_landmarks.json --std 2)
    mkdir home sealed-home
    find venv -name '*.nb[ic]' -delete
    chmod -R a-w venv sealed-home
    check "the installation is read-only" as_user test ! -w venv/lib
    check "read-only: demo" as_user env HOME="$place/home" "$command" demo --out demo-2
    check "read-only: study" as_user env HOME="$place/home" "${study[@]}" --out study
    check "read-only: compiled loops are cached at home" test -n "$(find home -name '*.nbi')"
    check "read-only home too: demo" as_user env HOME="$place/sealed-home" "$command" demo --out demo-3
    check "read-only home too: study" as_user env HOME="$place/sealed-home" "${study[@]}" --out study-2
    check "both studies agree" cmp study/study.csv study-2/study.csv
    cd "$checkout"
done
