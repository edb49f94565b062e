/* The kernel process that writes a log to its file. */

#include "shim.h"

#include <sys/capsicum.h>
#include <sys/file.h>
#include <sys/kthread.h>
#include <sys/resourcevar.h>
#include <sys/signalvar.h>
#include <sys/syscallsubr.h>
#include <sys/uio.h>
#include <sys/unistd.h>

/* A log that fills faster than this asks for its writer. */
#define	SWEEPS_PER_SECOND	10
/* All logs' buffers together may take one part in this many of the memory. */
#define	MEMORY_SHARE		8

/* The lock of the writer's process protects the last four. */
struct hwpmc_writer {
	void		*source[2];
	size_t		size;
	char		*channel;
	/* All who sleep on one channel must give up the same lock. */
	struct mtx	*channel_lock;
	bool		has_work;
	struct file	*file;
	struct ucred	*credentials;
	struct plimit	*limits;
	struct proc	*owner;
	struct proc	*process;
	u_int		writes;
	bool		is_closing;
	bool		is_finished;
	bool		may_exit;
};

static u_long buffer_bytes;
/*
 * Idle writers sleep on these, which outlive every log.  `called` has a bit for
 * each that the next clock tick is to wake.
 */
static char channels[64];
static uint64_t called;
/* The uptime from which an unload waits for no log's reader. */
static volatile sbintime_t deadline = SBT_MAX;

/*
 * Some files go by the writing thread's credentials, and the largest size is
 * always the thread's.  A kernel process has root's, so it borrows the owner's.
 */
static int
write_as_owner(struct hwpmc_writer *writer, const void *bytes, size_t length,
    size_t *written)
{
	struct thread *td = curthread;
	/* A write that fails can use these up, so each one has its own. */
	struct iovec piece = { __DECONST(void *, bytes), length };
	struct uio request = { .uio_iov = &piece, .uio_iovcnt = 1,
	    .uio_offset = -1, .uio_resid = length, .uio_segflg = UIO_SYSSPACE,
	    .uio_rw = UIO_WRITE, .uio_td = td };
	struct ucred *credentials = td->td_ucred;
	struct plimit *limits = td->td_limit;
	int error;

	td->td_ucred = writer->credentials;
	td->td_limit = writer->limits;
	error = fo_write(writer->file, &request, writer->credentials, 0, td);
	td->td_ucred = credentials;
	td->td_limit = limits;
	*written = length - request.uio_resid;
	return (error);
}

int
hwpmc_writer_write(struct hwpmc_writer *writer, const void *bytes,
    size_t length, size_t *written)
{
	int error;

	/* A descriptor that does not block is waited for like any other. */
	do {
		error = write_as_owner(writer, bytes, length, written);
	} while (error == EAGAIN && *written == 0 &&
	    (error = pause_sig("pmcfull", 1)) == EWOULDBLOCK);
	PROC_LOCK(curproc);
	writer->writes++;
	PROC_UNLOCK(curproc);
	if (*written > 0 && (error == EAGAIN || error == EINTR || error == ERESTART))
		return (0);
	return (error == ERESTART ? EINTR : error);
}

static void
run(void *argument)
{
	struct hwpmc_writer *writer = argument;
	struct proc *self = curproc;
	sigset_t none;
	bool is_last;

	SIGEMPTYSET(none);
	kern_sigprocmask(curthread, SIG_SETMASK, &none, NULL, 0);
	do {
		mtx_lock(writer->channel_lock);
		if (!writer->has_work)
			msleep(writer->channel, writer->channel_lock, 0, "pmclog",
			    howmany(hz, SWEEPS_PER_SECOND));
		writer->has_work = false;
		mtx_unlock(writer->channel_lock);
		PROC_LOCK(self);
		is_last = writer->is_closing;
		PROC_UNLOCK(self);
		if (!hwpmc_rs_write_out(writer->source, writer) && !is_last) {
			PROC_LOCK(writer->owner);
			kern_psignal(writer->owner, SIGIO);
			PROC_UNLOCK(writer->owner);
		}
	} while (!is_last);

	PROC_LOCK(self);
	writer->is_finished = true;
	wakeup(&writer->is_finished);
	while (!writer->may_exit)
		msleep(&writer->may_exit, &self->p_mtx, 0, "pmcend", 0);
	PROC_UNLOCK(self);
	kproc_exit(0);
}

static void
discard(struct hwpmc_writer *writer)
{
	if (writer->file != NULL)
		fdrop(writer->file, curthread);
	crfree(writer->credentials);
	lim_free(writer->limits);
	atomic_subtract_long(&buffer_bytes, writer->size);
	hwpmc_free(writer);
}

int
hwpmc_writer_open(int fd, void *const source[2], size_t size, u_int channel,
    struct hwpmc_writer **opened)
{
	struct hwpmc_writer *writer;
	int error = ENOMEM;

	writer = hwpmc_alloc(sizeof(*writer), _Alignof(struct hwpmc_writer));
	*writer = (struct hwpmc_writer){ .source = { source[0], source[1] },
	    .size = size, .channel = &channels[channel],
	    .channel_lock = mtx_pool_find(mtxpool_sleep, &channels[channel]),
	    .credentials = crhold(curthread->td_ucred),
	    .limits = lim_hold(curthread->td_limit), .owner = curproc };
	if (atomic_fetchadd_long(&buffer_bytes, size) + size <=
	    (u_long)ptoa(physmem) / MEMORY_SHARE)
		error = fget_write(curthread, fd, &cap_write_rights,
		    &writer->file);
	if (error == 0)
		error = kproc_create(run, writer, &writer->process, RFHIGHPID,
		    0, "hwpmc log %d", curproc->p_pid);
	if (error == 0)
		*opened = writer;
	else
		discard(writer);
	return (error);
}

void
hwpmc_writer_wake(struct hwpmc_writer *writer)
{
	mtx_lock(writer->channel_lock);
	writer->has_work = true;
	wakeup(writer->channel);
	mtx_unlock(writer->channel_lock);
}

/* The caller can hold a scheduler's lock, so it leaves the waking to a tick. */
void
hwpmc_writer_call(u_int channel)
{
	if ((atomic_load_64(&called) >> channel & 1) == 0)
		atomic_set_64(&called, 1ul << channel);
	hwpmc_want_ticks(true);
}

void
hwpmc_wake_called_writers(void)
{
	uint64_t left;

	if (atomic_load_64(&called) == 0)
		return;
	for (left = atomic_readandclear_64(&called); left != 0; left &= left - 1)
		wakeup(&channels[__builtin_ctzl(left)]);
}

/* Returns once the writer has left the module's code. */
void
hwpmc_writer_close(struct hwpmc_writer *writer, bool patient)
{
	struct proc *process = writer->process;
	u_int writes;

	PROC_LOCK(process);
	writer->is_closing = true;
	PROC_UNLOCK(process);
	hwpmc_writer_wake(writer);
	PROC_LOCK(process);
	while (!writer->is_finished) {
		writes = writer->writes;
		msleep(&writer->is_finished, &process->p_mtx, 0, "pmcend",
		    patient ? hz : howmany(hz, 10));
		if (!writer->is_finished &&
		    (writer->writes == writes || getsbinuptime() >= deadline))
			kern_psignal(process, SIGHUP);
	}
	writer->may_exit = true;
	wakeup(&writer->may_exit);
	/* kproc_exit() takes this lock, and then wakes this channel. */
	msleep(process, &process->p_mtx, PDROP, "pmcend", 0);
	discard(writer);
}

/* Keeps a reader that takes a few bytes at a time from holding up an unload. */
void
hwpmc_hurry_writers(void)
{
	deadline = getsbinuptime() + 2 * SBT_1S;
}
