#!/usr/bin/env bash
# Proves installing on a bare Debian 12, as an ordinary user in a new debootstrap root. Run it as root.
#
# usage: fresh_root.sh source     clone the committed checkout into a path with a space, then ./dev run and .ci/run
#        fresh_root.sh packages   install only the packages of ./dev package, and use both programs
#
# The root takes this machine's Debian mirror, name servers and certificates, and its micromamba if it has one. Its
# windows open on an Xvfb outside it, and pictures of them are left in build/. If CCACHE_DIR is set, the compiler cache
# there is copied in, which saves most of the building.
set -euo pipefail

checkout=$(realpath "$(dirname "$0")/..")
# shellcheck source=installer/dependencies.sh
source "$checkout/installer/dependencies.sh"

[[ ${1:-} == source || ${1:-} == packages ]] || die "name what to prove: source or packages"
((EUID == 0)) || die "debootstrap needs root"
if [[ ${2:-} != --inside ]]; then
    install_apt_packages test fresh-root
    # Every mount and process ends with these namespaces, so that removing the root reaches nothing else.
    root=$(mktemp -d /var/tmp/weightscope-root.XXXXXX)
    trap 'rm -rf --one-file-system "$root"' EXIT
    xvfb-run --auto-servernum --server-args='-screen 0 1440x900x24' \
        unshare --mount --pid --fork --kill-child --mount-proc "$0" "$1" --inside "$root"
    say "It works from the $1."
    exit
fi
root=$3
home=/home/person

make_root() {
    local mirror
    # shellcheck disable=SC2016 # apt fills these in.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    chmod 755 "$root"
    debootstrap --variant=minbase bookworm "$root" "$mirror" >/dev/null
    # Debian's installer adds the security archive, and debootstrap does not.
    # shellcheck disable=SC2016
    apt-get indextargets --format 'deb $(REPO_URI) bookworm-security main' 'Label: Debian-Security' |
        sort -u >>"$root/etc/apt/sources.list"
    cp -r /usr/local/share/ca-certificates "$root/usr/local/share"
    mount -t proc proc "$root/proc"
    mount -t sysfs -o ro sysfs "$root/sys"
    mount -t devpts -o newinstance,ptmxmode=0666 devpts "$root/dev/pts"
    mount -t tmpfs shm "$root/dev/shm"
    chroot "$root" useradd --create-home person
    install -d -m 1777 "$root/tmp/.X11-unix"
    touch "$root/tmp/.X11-unix/X${DISPLAY#:}"
    mount --bind "/tmp/.X11-unix/X${DISPLAY#:}" "$root/tmp/.X11-unix/X${DISPLAY#:}"
    install -m 644 "$XAUTHORITY" "$root/tmp/xauthority"
    chroot "$root" apt-get update -qq
}

add_packages() {
    chroot "$root" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# usage: as_person SCRIPT
as_person() {
    local reach
    mapfile -t reach < <(env | grep -iE '^(CI|HF_HUB_[A-Z]+_(TIMEOUT|XET)|[a-z]+_proxy|PIP_CERT|SSL_CERT_FILE|REQUESTS_CA_BUNDLE)=')
    chroot --userspec=person "$root" env -i --chdir=$home HOME=$home PATH=/usr/local/bin:/usr/bin:/bin LANG=C.UTF-8 \
        DISPLAY="$DISPLAY" XAUTHORITY=/tmp/xauthority "${reach[@]}" bash -euo pipefail -c "$1"
}

# usage: wait_for SECONDS COMMAND...
wait_for() {
    local end=$((SECONDS + $1))
    until "${@:2}" >/dev/null 2>&1; do
        ((SECONDS < end)) || { take_picture failure; die "this never held: ${*:2}"; }
        [[ -z ${program:-} ]] || kill -0 "$program" || die "the program ended before this held: ${*:2}"
        sleep 0.5
    done
}

# No window manager hands the focus on.
focus() {
    wait_for "${2:-30}" xdotool search --onlyvisible --name "$1"
    sleep 1
    xdotool search --onlyvisible --name "$1" windowfocus --sync
}

press() { xdotool key --delay 300 "$@" sleep 2; }
enter() { xdotool type "$1" && press Return; }
take_picture() { mkdir -p "$checkout/build" && import -window root "$checkout/build/fresh-root-$1.png"; }

prove_source() {
    add_packages ca-certificates git sudo
    echo 'person ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/person"
    git clone --quiet --bare --no-hardlinks "$checkout" "$root$home/weightscope.git"
    mkdir "$root$home/.cache"
    [[ -z ${CCACHE_DIR:-} ]] || cp -r "$CCACHE_DIR" "$root$home/.cache/ccache"
    ! command -v micromamba >/dev/null || install "$(command -v micromamba)" "$root/usr/local/bin"
    chroot "$root" chown -R person: $home
    as_person "if command -v nvcc; then exit 1; fi
        git clone --quiet file://$home/weightscope.git 'my models/weight scope'"

    local start=$SECONDS
    as_person "cd 'my models/weight scope' && CI=true exec ./dev run resources/sample" &
    program=$!
    focus 'sample – Weightscope' 5400
    take_picture source
    press ctrl+q
    wait "$program"
    say "The window was up after $((SECONDS - start)) s."
    as_person "cd 'my models/weight scope' && .ci/run"
    say "Installing, building, testing and linting took $((SECONDS - start)) s."
    as_person "cmake --install 'my models/weight scope/build/release' --prefix ~/.local >/dev/null
        rm -rf 'my models' .cache
        .local/bin/weightscope eval .local/share/weightscope/toy-llama"
}

prove_packages() {
    local sample=/usr/share/weightscope/toy-llama packages
    cp "$checkout"/build/weightscope*.deb "$root/tmp" || die "run ./dev package first"
    packages=("$root"/tmp/weightscope*.deb)
    add_packages "${packages[@]#"$root"}"
    as_person "if command -v python3 || command -v cc; then exit 1; fi
        weightscope inspect $sample | tail -n 4
        weightscope quantize $sample -o toy.gguf --type q8_0 | tail -n 4
        weightscope eval $sample --against toy.gguf
        weightscope check toy.gguf"

    as_person "exec weightscope $sample" &
    program=$!
    local main='toy-llama – Weightscope'
    focus "$main"
    press ctrl+shift+p && focus 'Search actions' && enter 'add quantize'
    wait_for 30 compgen -G "$root$home/.local/state/weightscope/unsaved/*/recipe.json"
    pkill -KILL -x weightscope-gui
    wait "$program" || true
    as_person "exec weightscope" &
    program=$!
    focus 'Weightscope$' && sleep 2
    # The button that restores the recipe. The rest runs on that.
    xdotool mousemove 1205 69 click 1
    focus "$main" && press ctrl+9 ctrl+Return
    sleep 10
    take_picture packages
    press ctrl+shift+p && focus 'Search actions' && enter 'save table'
    focus 'Save the table' && enter tokens.csv
    wait_for 30 grep -qi 'edited' "$root$home/tokens.csv"
    focus "$main" && press ctrl+e && focus '^Export$' && press Return
    wait_for 30 compgen -G "$root$home/toy-llama-*"
    take_picture export
    as_person "weightscope inspect toy-llama-* --csv | grep -ciE 'q[2-8]_|nf4|fp[48]|int[48]'
        weightscope eval $sample --against toy-llama-*"

    chroot "$root" dpkg --purge weightscope weightscope-engine >/dev/null
    [[ -z $(find "$root/usr" -iname '*weightscope*') ]] || die "removing the packages left files behind"
}

make_root
"prove_$1"
