/* Hosts as ComputerSystems, and their accelerators as Processors. */
#include "mgmt/redfish/call.h"

static json_t *
get_systems(struct ual_rf_call *call)
{
	json_t *hosts = json_object_get(ual_rf_pod(call), "hosts");
	json_t *links = json_array();
	const json_t *host;
	const char *name;

	json_object_foreach(hosts, name, host)
		json_array_append_new(links,
				      ual_rf_link(UAL_RF_SYSTEMS "/%s", ual_rf_id(name).text));
	return ual_rf_collection("Hosts", links);
}

static json_t *
get_system(struct ual_rf_call *call)
{
	return json_pack("{ss ss so so}", "Id", ual_rf_id(call->host).text, "Name", call->host,
			 "Status", ual_rf_health(call), "Processors",
			 ual_rf_link("%s/Processors", call->uri));
}

static json_t *
get_processors(struct ual_rf_call *call)
{
	const json_t *host =
		json_object_get(json_object_get(ual_rf_pod(call), "hosts"), call->host);

	return ual_rf_collection("Accelerators",
				 ual_rf_links_to(call->uri, json_object_get(host, "accelerators")));
}

static json_t *
get_processor(struct ual_rf_call *call)
{
	int id = call->accelerator;
	json_int_t mib = (json_int_t)(ual_json_number(ual_rf_pod(call), "memory") >> 20);
	json_t *endpoints = json_pack("[o]", ual_rf_link(UAL_RF_ENDPOINTS "/%d", id));

	return json_pack("{so so ss so s{si} s{sI} so so}", "Id", json_sprintf("%d", id), "Name",
			 json_sprintf("Accelerator %d", id), "ProcessorType", "Accelerator",
			 "Status", ual_rf_health(call), "UALink", "AcceleratorID", id,
			 "MemorySummary", "TotalMemorySizeMiB", mib, "Ports",
			 ual_rf_link("%s/Ports", call->uri), "Links",
			 ual_rf_set_links(json_object(), "Endpoints", endpoints));
}

const struct ual_rf_resource ual_rf_systems[] = {
	{UAL_RF_SYSTEMS, .schema = "ComputerSystemCollection", .get = get_systems},
	{UAL_RF_SYSTEMS "/*", {ual_rf_find_host}, "ComputerSystem.v1_27_0", .get = get_system},
	{UAL_RF_SYSTEMS "/*/Processors",
	 {ual_rf_find_host},
	 "ProcessorCollection",
	 .get = get_processors},
	{UAL_RF_SYSTEMS "/*/Processors/*",
	 {ual_rf_find_host, ual_rf_find_accelerator},
	 "Processor.v1_22_0",
	 .get = get_processor},
	{0},
};
