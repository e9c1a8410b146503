/*
 * memory.c
 *		The shared memory that holds the state of views, and how much state fits in it.
 *
 * Left to itself a dynamic area doubles its segments, and so maps up to half as
 * much again as it holds.  This one may grow only in grow(), by the steps chosen
 * there, the last of which ends at weir.state_memory or at what /dev/shm can spare.
 *
 * Stores count the bytes that they ask for.  The allocator rounds those up, and
 * has free pieces that suit no request.  The area cannot be asked how much that
 * is, but it shows whenever it has to grow: if it is full at 100 MB while stores
 * count 80 MB, then they must stop at 80% of the setting.
 */
#include "postgres.h"

#include <sys/statvfs.h>

#include "storage/dsm_impl.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "shared/memory.h"
#include "shared/settings.h"

#define MEGABYTE INT64CONST(0x100000)

/*
 * The area begins with this much in the main segment, which the setting does not
 * count.  It has a block for each of the allocator's sizes, so views can run on it alone.
 */
#define FIXED_BYTES (4 * MEGABYTE)

/* As good as no limit. */
#define MOST_BYTES (INT64CONST(1) << 50)

/* However wasteful the area has been, stores may count this much of it. */
#define LEAST_PERCENT 50

/* For so long a process trusts what it has seen of /dev/shm, unless the area's size changes. */
#define SPARE_KNOWN_MS 20

typedef struct StateMemory
{
	int tranche;
	pg_atomic_uint64 counted_bytes;

	/* As of the area's last growth. */
	pg_atomic_uint64 mapped_bytes;
	pg_atomic_uint32 used_percent;
	pg_atomic_uint32 overgrowths;
} StateMemory;

static StateMemory *memory;

static void *
area_place(void)
{
	return (char *) memory + MAXALIGN(sizeof(StateMemory));
}

void
weir_memory_request(void)
{
	RequestAddinShmemSpace(MAXALIGN(sizeof(StateMemory)) + FIXED_BYTES);
}

void
weir_memory_init(void)
{
	bool found;
	dsa_area *area;

	memory = ShmemInitStruct("weir state", MAXALIGN(sizeof(StateMemory)) + FIXED_BYTES, &found);
	if (found)
		return;
	memory->tranche = LWLockNewTrancheId();
	pg_atomic_init_u64(&memory->counted_bytes, 0);
	pg_atomic_init_u64(&memory->mapped_bytes, FIXED_BYTES);
	pg_atomic_init_u32(&memory->used_percent, 100);
	pg_atomic_init_u32(&memory->overgrowths, 0);

	area = dsa_create_in_place(area_place(), FIXED_BYTES, memory->tranche, NULL);
	dsa_set_size_limit(area, FIXED_BYTES);
	dsa_pin(area);
	dsa_detach(area);
}

dsa_area *
weir_memory_area(void)
{
	static dsa_area *area;

	if (area == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		LWLockRegisterTranche(memory->tranche, "weir_state");
		area = dsa_attach_in_place(area_place(), NULL);
		dsa_pin_mapping(area);
		on_shmem_exit(dsa_on_shmem_exit_release_in_place, PointerGetDatum(area_place()));
		MemoryContextSwitchTo(caller);
	}
	return area;
}

/* What the area may still take of /dev/shm.  Some is left for parallel queries and overshoot. */
static int64
spare_bytes(void)
{
	struct statvfs shm;

	if (dynamic_shared_memory_type != DSM_IMPL_POSIX || statvfs("/dev/shm", &shm) != 0 ||
		shm.f_blocks == 0)
		return MOST_BYTES;
	return (int64) (shm.f_bavail * shm.f_frsize) - (int64) (shm.f_blocks * shm.f_frsize / 8);
}

/* The size that an area of so many bytes should not pass. */
static int64
capacity_bytes(int64 mapped, int64 spare)
{
	int64 reserved = FIXED_BYTES + min_dynamic_shared_memory * MEGABYTE;

	return Min(FIXED_BYTES + (int64) weir_state_memory_kb * 1024, Max(mapped + spare, reserved));
}

/* Steps are geometric on both sides of the capacity, as an area has room for few segments. */
static int64
next_size(int64 size, int64 capacity)
{
	if (size + MEGABYTE / 4 <= capacity)
		return Min(size + Max(size / 3, MEGABYTE), capacity);
	return size + Max(Max(capacity / 32, (size - capacity) / 2), MEGABYTE / 2);
}

/*
 * Lets the area have one size after another, until the allocation succeeds.  Freed
 * segments go back to the system unseen, so this must start from the least.  If
 * another process interferes with the limit, the area at worst grows a step more.
 */
static pg_noinline dsa_pointer
grow(dsa_area *area, Size bytes, int flags)
{
	int64 needed = weir_memory_count(0) + (int64) bytes;
	int64 spare = spare_bytes();
	dsa_pointer pointer = InvalidDsaPointer;

	/* This stands if the system refuses the memory, so that the next try needs less. */
	pg_atomic_write_u32(&memory->used_percent, LEAST_PERCENT);
	for (int64 size = FIXED_BYTES; !DsaPointerIsValid(pointer);)
	{
		int64 full_at = size;

		size = next_size(size, capacity_bytes(size, spare));
		dsa_set_size_limit(area, size);
		pointer = dsa_allocate_extended(area, bytes,
										size < MOST_BYTES ? flags | DSA_ALLOC_NO_OOM : flags);
		if (DsaPointerIsValid(pointer))
		{
			pg_atomic_write_u64(&memory->mapped_bytes, size);
			pg_atomic_write_u32(&memory->used_percent,
								Min(Max(needed * 100 / full_at, LEAST_PERCENT), 100));
			if (size - size / WEIR_MEMORY_LEEWAY > capacity_bytes(size, spare))
				pg_atomic_fetch_add_u32(&memory->overgrowths, 1);
		}
	}
	dsa_set_size_limit(area, FIXED_BYTES);
	return pointer;
}

dsa_pointer
weir_memory_allocate(Size bytes, int flags)
{
	dsa_area *area = weir_memory_area();
	dsa_pointer pointer =
		dsa_allocate_extended(area, bytes, flags | DSA_ALLOC_HUGE | DSA_ALLOC_NO_OOM);

	return likely(DsaPointerIsValid(pointer)) ? pointer : grow(area, bytes, flags | DSA_ALLOC_HUGE);
}

int64
weir_memory_count(int64 change_bytes)
{
	int64 total = (int64) pg_atomic_add_fetch_u64(&memory->counted_bytes, change_bytes);

	/* Segments have been freed, and are free in /dev/shm now, so they must not count twice. */
	if (change_bytes < 0 && total < (int64) pg_atomic_read_u64(&memory->mapped_bytes) / 4)
		pg_atomic_write_u64(&memory->mapped_bytes, Max(2 * total, FIXED_BYTES));
	return total;
}

/* Every step asks for the limit, and a small one should not pay for a system call. */
static int64
recent_spare_bytes(int64 mapped)
{
	static TimestampTz seen_at;
	static int64 seen_mapped;
	static int64 spare;
	TimestampTz now;

	/* So little fits in the main segment. */
	if (weir_memory_count(0) < FIXED_BYTES / 4)
		return MOST_BYTES;
	now = GetCurrentTimestamp();
	if (mapped != seen_mapped || now < seen_at ||
		TimestampDifferenceExceeds(seen_at, now, SPARE_KNOWN_MS))
	{
		spare = spare_bytes();
		seen_mapped = mapped;
		seen_at = now;
	}
	return spare;
}

int64
weir_memory_limit(void)
{
	int64 mapped = (int64) pg_atomic_read_u64(&memory->mapped_bytes);
	int64 used_percent = pg_atomic_read_u32(&memory->used_percent);
	int64 capacity = capacity_bytes(mapped, recent_spare_bytes(mapped));
	int64 ceiling = capacity * used_percent / 100;

	/*
	 * To pass the setting for a moment does no harm, but to run out of /dev/shm fails a step.
	 * There, expect the worst waste, and half of the fixed part in blocks that are nearly empty.
	 */
	if (capacity < capacity_bytes(mapped, MOST_BYTES))
		ceiling = (capacity - FIXED_BYTES / 2) * LEAST_PERCENT / 100;

	return Min(ceiling - ceiling / (WEIR_MEMORY_LEEWAY + 1), (int64) weir_state_memory_kb * 1024);
}

uint32
weir_memory_overgrowths(void)
{
	return pg_atomic_read_u32(&memory->overgrowths);
}
