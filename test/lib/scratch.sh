# shellcheck shell=bash
#
# A throwaway PostgreSQL with Weir in it, for scripts that run from the top of the checkout.
#
# All that the server reads is copied under a temporary directory, and only the server's own
# programs give up root, so the checkout need not be readable by anyone else.  The directory and
# every server in it go when the script exits.  Objects and a fresh data directory are kept under
# build/, apart for each PostgreSQL.

. test/lib/packages.sh
. test/lib/sanitizers.sh

# Runs a server program, which refuses to be root.
as_server() {
	if [ "$EUID" = 0 ]; then
		(cd / && setpriv --reuid "$WEIR_SERVER_USER" --regid "$(id -g "$WEIR_SERVER_USER")" \
			--clear-groups "$@")
	else
		"$@"
	fi
}

give_to_server() {
	[ "$EUID" != 0 ] || chown -R "$WEIR_SERVER_USER" "$@"
}

scratch_remove() {
	local pidfile

	while read -r pidfile; do
		as_server pg_ctl stop -s -m immediate -D "${pidfile%/*}" 2>/dev/null || true
	done < <(find "$scratch" -maxdepth 4 -name postmaster.pid)
	rm -rf "$scratch"
}

# Sets $build and $make_options for the PostgreSQL that PG_CONFIG names.
choose_build() {
	build=$PWD/build/$("$PG_CONFIG" | cksum | cut -d' ' -f1)
	make_options=(-s -j"$(nproc)" PG_CONFIG="$(command -v "$PG_CONFIG")")
	mkdir -p "$build"

	# conda-forge's builds name a compiler, and a C library header, that the system lacks.
	if ! command -v "$("$PG_CONFIG" --cc | cut -d' ' -f1)" >/dev/null; then
		mkdir -p "$build/include"
		[ -f "$build/include/xlocale.h" ] || echo '#include <locale.h>' >"$build/include/xlocale.h"
		make_options+=(CC="gcc -idirafter $build/include"
			CFLAGS='-O2 -g -Wall -fwrapv -fno-strict-aliasing -fexcess-precision=standard')
	fi
}

# build_in DIR [ARGUMENT...]: runs make on links to the sources, clear of a build in the checkout.
build_in() {
	local dir=$1 file
	shift

	mkdir -p "$dir"
	{
		# Tests that run side by side may build the same commit.
		flock 9
		find "$dir" -type l -delete
		while read -r file; do
			[ -d "$dir/${file%/*}" ] || mkdir -p "$dir/${file%/*}"
			ln -s "$PWD/$file" "$dir/$file"
		done < <(
			find ./Makefile ./weir.control sql/extension src -type f ! -name '*.[od]' ! -name '*.so'
			[ ! -d sidecar ] || find sidecar -type f
		)
		MAKEFLAGS='' make -C "$dir" "${make_options[@]}" "$@"
	} 9>"$dir/.lock"
}

# PostgreSQL finds its files relative to its programs, so a copy keeps their full paths.
copy_postgres() {
	local option dir

	for option in --bindir --pkglibdir --sharedir; do
		dir=$("$PG_CONFIG" "$option")
		mkdir -p "$scratch/install$dir"
		tar -C "$dir" -c --exclude=bitcode --exclude=man --exclude='weir*' . |
			tar -C "$scratch/install$dir" -x
	done
	dir=$("$PG_CONFIG" --libdir)
	if [[ $dir != /usr/lib* ]]; then
		mkdir -p "$scratch/install$dir"
		find "$dir" -maxdepth 1 -name 'libpq.so*' -exec cp -an {} "$scratch/install$dir" \;
		export LD_LIBRARY_PATH=$scratch/install$dir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
	fi
	is_relocated || relocate
}

is_relocated() {
	[[ $("$scratch/install$("$PG_CONFIG" --bindir)/pg_config" --pkglibdir) == "$scratch"/* ]]
}

# conda's programs hold absolute paths instead, padded with zeros so that they can be rewritten.
relocate() {
	local bindir

	bindir=$("$PG_CONFIG" --bindir)
	ROOT=$scratch/install PREFIX=${bindir%/*} perl -0777 -pi -e '
		my $room = length $ENV{ROOT};
		s/(\Q$ENV{PREFIX}\E\/(?:lib|share)[^\0]*\0)\0{$room}/$ENV{ROOT}$1/g' \
		"$scratch/install$bindir"/{postgres,pg_config}
	is_relocated || {
		echo "The PostgreSQL in $bindir does not work from a copy." >&2
		return 1
	}
}

make_template() {
	if [ ! -d "$build/template" ]; then
		as_server initdb -N -A trust -U postgres -E UTF8 --locale=C.UTF-8 "$TMPDIR/new" >/dev/null
		cp -R "$TMPDIR/new" "$build/template.$$"
		mv -T "$build/template.$$" "$build/template"
		rm -r "$TMPDIR/new"
	fi
	export WEIR_TEMPLATE=$build/template
}

# scratch_install [--installed] [PACKAGE...]: builds Weir into a private copy of PostgreSQL, and
# puts that first on PATH.  With --installed, uses PG_CONFIG's own files and the Weir among them.
scratch_install() {
	local root=''

	unset PGDATA PGDATABASE PGHOSTADDR PGOPTIONS PGPORT PGSERVICE
	scratch=$(mktemp -d "${TMPDIR:-/tmp}/weir.XXXXXX")
	trap scratch_remove EXIT
	trap 'exit 130' INT TERM HUP
	chmod 755 "$scratch"

	if [ "${1:-}" = --installed ]; then
		PG_CONFIG=${PG_CONFIG:-pg_config}
		choose_build
	else
		need_postgres "$PWD/build" "$@"
		choose_build
		copy_postgres
		root=$scratch/install
		if [ -z "${WEIR_SANITIZER_REPORTS:-}" ]; then
			build_in "$build/objects" install DESTDIR="$root"
		else
			build_in "$build/sanitized" install DESTDIR="$root" \
				CC=clang CFLAGS="$sanitizer_cflags" CFLAGS_VECTORIZE=
			preload_sanitizers "$root$("$PG_CONFIG" --bindir)/postgres" "$WEIR_SANITIZER_REPORTS"
		fi
		chmod -R a+rX "$root"
	fi

	WEIR_SERVER_USER=$(id -nu postgres 2>/dev/null || echo nobody)
	PG_CONFIG=$(command -v "$PG_CONFIG")
	PATH=$root$("$PG_CONFIG" --bindir):$PATH
	TMPDIR=$scratch/run
	export PATH PG_CONFIG TMPDIR WEIR_SERVER_USER
	mkdir "$TMPDIR"
	give_to_server "$TMPDIR"
	make_template
}

# scratch_start NAME [SETTING=VALUE...]: starts a server that only has a socket, in a directory that
# other users cannot enter, and points PGHOST at it.  Its log is $PGHOST/log.
scratch_start() {
	export PGHOST=$TMPDIR/$1 PGUSER=postgres
	shift

	mkdir -m 700 "$PGHOST"
	cp -R "$WEIR_TEMPLATE" "$PGHOST/data"
	chmod 700 "$PGHOST/data"
	printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$PGHOST'" \
		"shared_preload_libraries = 'weir'" "$@" >>"$PGHOST/data/postgresql.conf"
	give_to_server "$PGHOST"
	as_server pg_ctl start -s -w -D "$PGHOST/data" -l "$PGHOST/log" || {
		tail "$PGHOST/log" >&2
		return 1
	}
}

scratch_stop() {
	as_server pg_ctl stop -s -m immediate -D "$PGHOST/data"
}
