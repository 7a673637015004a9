#include "util/counters.h"

#define X(id, name, kind, text) {#name, UAL_KIND_##kind, text},

const struct ual_counter_info ual_link_counters[] = {UAL_LINK_COUNTERS(X)};
const struct ual_counter_info ual_iface_counters[] = {UAL_IFACE_COUNTERS(X)};
const struct ual_counter_info ual_nic_counters[] = {UAL_NIC_COUNTERS(X)};
