# shellcheck shell=bash
#
# Installs missing Debian packages.  On other systems these functions do nothing.

# Prints the installed version of a package, or nothing.
package_version() {
	dpkg-query -W -f '${db:Status-Status} ${Version}\n' "$1" 2>/dev/null | sed -n 's/^installed //p'
}

as_root() {
	if [ "$EUID" = 0 ]; then "$@"; else sudo -n "$@"; fi
}

can_install() {
	as_root true 2>/dev/null
}

# need_packages NAME[=VERSION]...: installs those that are missing, or says how and exits.
need_packages() {
	local package missing=() no_cluster=/etc/postgresql-common/createcluster.d/weir-build.conf
	local status=0

	command -v dpkg-query >/dev/null || return 0
	for package; do
		[ -n "$(package_version "${package%=*}")" ] || missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0

	if can_install; then
		echo "Installing ${missing[*]}" >&2
		refresh_packages
		# Left to itself, Debian's server package creates a cluster and starts it.
		echo 'create_main_cluster = false' | as_root install -D -m 644 /dev/stdin "$no_cluster"
		as_root env DEBIAN_FRONTEND=noninteractive \
			apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=300 \
			"${missing[@]}" >/dev/null || status=$?
		as_root rm -f "$no_cluster"
		[ "$status" != 0 ] || return 0
	fi
	printf 'Some packages are missing. Run this, and try again:\n  sudo apt-get install %s\n' \
		"${missing[*]}" >&2
	exit 1
}

refresh_packages() {
	[ -z "${packages_refreshed:-}" ] || return 0
	packages_refreshed=1
	as_root apt-get update -qq || true
}

is_on_offer() {
	apt-cache madison "$1" | grep -F " $2 " >/dev/null
}

# need_postgres DIR [NAME...]: sets PG_CONFIG to a server that has its headers, and installs the
# named packages too.  The installed server is never upgraded, as that would restart its clusters:
# if the archive no longer has headers of its version, the archive's server is unpacked under DIR.
need_postgres() {
	local dir=$1 major version libpq
	shift

	PG_CONFIG=${PG_CONFIG:-pg_config}
	case $(command -v dpkg-query >/dev/null && { command -v "$PG_CONFIG" || echo "$PG_CONFIG"; }) in
	pg_config | /usr/bin/pg_config | /bin/pg_config)
		major=$(find /usr/lib/postgresql/1[5-8]/bin/postgres 2>/dev/null | cut -d/ -f5 | tail -n 1) ||
			true
		;;
	/usr/lib/postgresql/*) major=$(cut -d/ -f5 <<<"$PG_CONFIG") ;;
	*)
		need_packages gcc make libc6-dev "$@"
		return
		;;
	esac

	major=${major:-15}
	PG_CONFIG=/usr/lib/postgresql/$major/bin/pg_config
	version=$(package_version "postgresql-$major") || true
	libpq=$(package_version libpq5) || true
	set -- gcc make libc6-dev "$@"
	if [ -z "$version" ] || [ -n "$(package_version "postgresql-server-dev-$major")" ]; then
		need_packages "$@" "postgresql-$major" "postgresql-server-dev-$major"
		return
	fi

	if can_install; then refresh_packages; fi
	if is_on_offer "postgresql-server-dev-$major" "$version" && is_on_offer libpq-dev "$libpq"; then
		need_packages "$@" "postgresql-server-dev-$major=$version" "libpq-dev=$libpq"
		return
	fi
	need_packages "$@"
	PG_CONFIG=$dir/debian$PG_CONFIG
	[ ! -x "$PG_CONFIG" ] || return 0
	mkdir -p "$dir/debian"
	(
		cd "$dir/debian" || exit
		apt-get download -qq "postgresql-"{,client-,server-dev-}"$major"
		for package in *.deb; do dpkg-deb -x "$package" .; done
	)
}
