/* af_xdp, in a build that lacks what it needs. */
#include "nic_kind.h"

#include <errno.h>

#ifndef UAL_HAVE_AF_XDP

static int
probe(struct ual_nic *nic, struct ual_error *error)
{
	(void)nic;
	return ual_error_set(error, -ENOTSUP,
			     "this ualpod was built without AF_XDP; install clang, libbpf-dev and "
			     "libxdp-dev and build it afresh, or use af_packet");
}

const struct ual_nic_kind ual_nic_af_xdp = {.probe = probe};

#endif
