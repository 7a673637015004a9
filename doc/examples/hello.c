/*
 * One accelerator writes a message into another's memory, and signals that it is there.
 *
 *	cc hello.c $(pkg-config --cflags --libs ualpod) -o hello
 *	UALPOD_SOCKET=/tmp/pod.sock ./hello
 *
 * It plays both parts, so the daemon needs two accelerators. Two programs would pass the mailbox's
 * address as they pass anything else at start-up: with MPI, say, or in open memory.
 */
#include <stdio.h>
#include <stdlib.h>

#include <ualpod.h>

#define TIMEOUT_MS 30000

struct mailbox {
	char text[64];
	uint64_t full;
};

static void
check(int result)
{
	if (result < 0) {
		fprintf(stderr, "hello: %s\n", ualpod_last_error());
		exit(EXIT_FAILURE);
	}
}

static struct ualpod *
attach(unsigned int index)
{
	struct ualpod *dev;

	check(ualpod_attach_local(NULL, index, &dev));
	check(ualpod_wait_links(dev, TIMEOUT_MS));
	return dev;
}

int
main(void)
{
	struct ualpod *sender = attach(0), *receiver = attach(1);
	struct mailbox *mailbox;
	void *memory, *text;
	uint64_t addr;

	/* The receiver opens a piece of its memory to the sender alone. */
	check(ualpod_alloc(receiver, sizeof(*mailbox), &memory, &addr));
	mailbox = memory;
	check(ualpod_export(receiver, mailbox, sizeof(*mailbox), ualpod_id(sender),
			    UALPOD_READ_WRITE));

	/* The sender writes the text and then sets the flag. */
	check(ualpod_alloc_staging(sender, sizeof(mailbox->text), &text));
	snprintf(text, sizeof(mailbox->text), "hello from accelerator %u", ualpod_id(sender));
	check(ualpod_put_signal(sender, ualpod_id(receiver), addr, text, sizeof(mailbox->text),
				addr + offsetof(struct mailbox, full), UALPOD_ATOMIC_SWAP, 1,
				UALPOD_QUIET, NULL));
	check(ualpod_flush(sender, TIMEOUT_MS));

	/* Once the receiver sees the flag, the text is in its memory. */
	check(ualpod_wait_signal(receiver, &mailbox->full, UALPOD_EQUAL, 1, TIMEOUT_MS));
	printf("accelerator %u received: %s\n", ualpod_id(receiver), mailbox->text);

	ualpod_detach(sender);
	ualpod_detach(receiver);
	return EXIT_SUCCESS;
}
