EXTENSION = weir

MODULE_big = weir
SOURCES = $(filter-out src/kafka/%,$(sort $(wildcard src/*.c src/*/*.c src/*/*/*.c)))
OBJS = $(SOURCES:.c=.o)
DATA_built = weir--0.1.sql weir--0.1--0.2.sql
SCRIPTS_built = weir-sidecar
EXTRA_CLEAN = build

PG_CPPFLAGS = -Isrc

REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))
ISOLATION = $(sort $(basename $(notdir $(wildcard test/specs/*.spec))))
ISOLATION_OPTS = --inputdir=test --load-extension=weir
TAP_TESTS = 1
PROVE_TESTS = test/t/*.pl

PG_CONFIG ?= pg_config

# These goals set up what they need, so they must work before PGXS is installed.
SCRIPTED = test test-all test-sanitize soak fuzz psql demo demo-console bench bench-flink lint format
SCRIPTED += bench-dbsp demo-shards demo-sidecar dist deb

ifneq ($(filter-out $(SCRIPTED),$(or $(MAKECMDGOALS),all)),)
PGXS := $(shell $(PG_CONFIG) --pgxs)
override with_llvm = no
include $(PGXS)
PROVE_FLAGS += -I test/lib

# At -O2 alone, GCC vectorizes none of the typed loops.
override CFLAGS += $(CFLAGS_VECTORIZE)

# Otherwise each call, even within Weir, goes through a stub of the dynamic linker.
ifeq ($(PORTNAME),linux)
override CFLAGS += -fno-plt -fno-semantic-interposition
SHLIB_LINK += -Wl,-Bsymbolic-functions
endif

# PGXS names dependency files by base name alone, and ours repeat across directories.
override CFLAGS += -MMD -MP
-include $(OBJS:.o=.d)
$(OBJS): Makefile
EXTRA_CLEAN += $(OBJS:.o=.d) $(wildcard src/kafka/*.[do] src/kafka/*$(DLSUFFIX))

# Modules of their own, built if their libraries are there, unless with_kafka=no or with_avro=no.
have = $(shell $(CC) $(CPPFLAGS) -E $(1:%=-include %) -xc /dev/null >/dev/null 2>&1 && echo yes)
with_kafka ?= $(call have,librdkafka/rdkafka.h)
with_avro ?= $(call have,avro.h curl/curl.h)
OPTIONAL := $(if $(filter yes,$(with_kafka)),src/kafka/weir_kafka)
OPTIONAL += $(if $(filter yes,$(with_avro)),src/kafka/weir_avro)
-include $(OPTIONAL:=.d)
src/kafka/weir_kafka$(DLSUFFIX): override LDFLAGS_SL += -lrdkafka
src/kafka/weir_avro$(DLSUFFIX): override LDFLAGS_SL += -lavro -lcurl
all: $(OPTIONAL:=$(DLSUFFIX))
install: install-optional
install-optional: $(OPTIONAL:=$(DLSUFFIX)) installdirs
	$(if $(strip $(OPTIONAL)),$(INSTALL_SHLIB) $(OPTIONAL:=$(DLSUFFIX)) '$(DESTDIR)$(pkglibdir)/')
.SECONDARY: src/kafka/weir_kafka.o src/kafka/weir_avro.o
uninstall: uninstall-optional
uninstall-optional:
	rm -f $(foreach name,kafka avro,'$(DESTDIR)$(pkglibdir)/weir_$(name)$(DLSUFFIX)')
.PHONY: install-optional uninstall-optional
endif

# CREATE EXTENSION runs the first script and then the updates, so it ends where an upgrade does.
weir--0.1.sql: $(sort $(wildcard sql/extension/0.1/*.sql))
	cat $^ > $@
weir--0.1--0.2.sql: $(sort $(wildcard sql/extension/0.2/*.sql))
	cat $^ > $@

# The installed script carries its SQL, so that it can be copied to any machine that has psql.
weir-sidecar: sidecar/weir-sidecar sidecar/replicate.sql
	{ sed '$$s/ <.*/ <<"END_OF_SQL"/' $<; cat sidecar/replicate.sql; echo END_OF_SQL; } > $@

.PHONY: $(SCRIPTED)

test:
	@PG_CONFIG='$(PG_CONFIG)' test/run $(TESTS)

# Tests that download come first, and have the time for it.
test-all:
	@PG_CONFIG='$(PG_CONFIG)' WEIR_TEST_TIMEOUT=$${WEIR_TEST_TIMEOUT:-900} \
		test/run --audit no,first,last 'test/stack/*' 'test/extra/*' '*'

test-sanitize:
	@PG_CONFIG='$(PG_CONFIG)' test/sanitize test/run $(TESTS)

soak:
	@PG_CONFIG='$(PG_CONFIG)' test/soak/run

fuzz:
	@PG_CONFIG='$(PG_CONFIG)' test/fuzz/run

psql:
	@PG_CONFIG='$(PG_CONFIG)' test/scratch psql

demo:
	@PG_CONFIG='$(PG_CONFIG)' demo/run

demo-console:
	@PG_CONFIG='$(PG_CONFIG)' demo/console

demo-shards:
	@PG_CONFIG='$(PG_CONFIG)' demo/shards

demo-sidecar:
	@PG_CONFIG='$(PG_CONFIG)' demo/sidecar

dist deb:
	@.ci/package $@

bench:
	@PG_CONFIG='$(PG_CONFIG)' bench/run $(BENCH)

bench-flink:
	@PG_CONFIG='$(PG_CONFIG)' bench/run-flink $(BENCH)

bench-dbsp:
	@PG_CONFIG='$(PG_CONFIG)' bench/run-dbsp $(BENCH)

lint:
	@PG_CONFIG='$(PG_CONFIG)' .ci/lint

format:
	@.ci/lint --format
