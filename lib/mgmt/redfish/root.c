/* The documents from which a client starts. */
#include <stdio.h>
#include <stdlib.h>

#include "mgmt/redfish/call.h"

#define PROTOCOL_VERSION "1.15.0"
#define ROOT_SCHEMA "ServiceRoot.v1_20_0"
#define CONTAINER_SCHEMA "ServiceRoot.v1_19_0" /* The last that added to the ServiceContainer. */

static const char *const children[] = {"Fabrics", "SessionService", "Systems"};

static json_t *
get_versions(struct ual_rf_call *call ual_unused)
{
	return json_pack("{ss}", "v1", UAL_RF_ROOT "/");
}

static json_t *
get_root(struct ual_rf_call *call ual_unused)
{
	json_t *root = json_pack("{ss ss ss ss ss s{so}}", "@odata.id", UAL_RF_ROOT "/", "Id",
				 "RootService", "Name", "UALink pod", "Product", "ualpod",
				 "RedfishVersion", PROTOCOL_VERSION, "Links", "Sessions",
				 ual_rf_link(UAL_RF_SESSIONS));

	for (size_t i = 0; i < UAL_DIM(children); i++)
		json_object_set_new(root, children[i], ual_rf_link(UAL_RF_ROOT "/%s", children[i]));
	return root;
}

static void
add_singleton(json_t *list, const char *name, json_t *url)
{
	json_array_append_new(
		list, json_pack("{ss ss so}", "name", name, "kind", "Singleton", "url", url));
}

static json_t *
get_odata(struct ual_rf_call *call ual_unused)
{
	json_t *list = json_array();

	add_singleton(list, "Service", json_string(UAL_RF_ROOT "/"));
	for (size_t i = 0; i < UAL_DIM(children); i++)
		add_singleton(list, children[i], json_sprintf(UAL_RF_ROOT "/%s", children[i]));
	add_singleton(list, "Sessions", json_string(UAL_RF_SESSIONS));
	return json_pack("{ss so}", "@odata.context", UAL_RF_ROOT "/$metadata", "value", list);
}

/* `seen` has the schemas that have been written. */
static void
write_reference(FILE *out, const char *schema, json_t *seen)
{
	if (schema == NULL || json_object_get(seen, schema) != NULL)
		return;

	int length = (int)strcspn(schema, ".");

	json_object_set_new(seen, schema, json_true());
	fprintf(out, "  <edmx:Reference Uri=\"" UAL_RF_SCHEMAS "%.*s_v1.xml\">\n", length, schema);
	fprintf(out, "    <edmx:Include Namespace=\"%.*s\"/>\n", length, schema);
	if (schema[length] != '\0')
		fprintf(out, "    <edmx:Include Namespace=\"%s\"/>\n", schema);
	if (strcmp(schema, ROOT_SCHEMA) == 0)
		fputs("    <edmx:Include Namespace=\"" CONTAINER_SCHEMA "\"/>\n", out);
	fputs("  </edmx:Reference>\n", out);
}

static void
write_metadata(FILE *out, json_t *seen)
{
	fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
	      "<edmx:Edmx xmlns:edmx=\"http://docs.oasis-open.org/odata/ns/edmx\" "
	      "Version=\"4.0\">\n"
	      "  <edmx:Reference Uri=\"" UAL_RF_SCHEMAS "RedfishExtensions_v1.xml\">\n"
	      "    <edmx:Include Namespace=\"RedfishExtensions.v1_0_0\" Alias=\"Redfish\"/>\n"
	      "  </edmx:Reference>\n",
	      out);
	write_reference(out, "Resource.v1_0_0", seen);
	write_reference(out, "Message.v1_3_0", seen);
	for (const struct ual_rf_resource *const *list = ual_rf_resources; *list != NULL; list++)
		for (const struct ual_rf_resource *at = *list; at->uri != NULL; at++)
			write_reference(out, at->schema, seen);
	fputs("  <edmx:DataServices>\n"
	      "    <Schema xmlns=\"http://docs.oasis-open.org/odata/ns/edm\" "
	      "Namespace=\"Service\">\n"
	      "      <EntityContainer Name=\"Service\" Extends=\"" CONTAINER_SCHEMA
	      ".ServiceContainer\"/>\n"
	      "    </Schema>\n"
	      "  </edmx:DataServices>\n"
	      "</edmx:Edmx>\n",
	      out);
}

/* This one is XML, so it makes its own reply. */
static json_t *
get_metadata(struct ual_rf_call *call)
{
	char *text = NULL;
	size_t bytes;
	FILE *out = open_memstream(&text, &bytes);

	if (out == NULL)
		return NULL;
	write_metadata(out, ual_rf_keep(call, json_object()));
	if (fclose(out) == 0) {
		call->replied = MHD_HTTP_OK;
		ual_http_reply(call->request, call->replied, "application/xml; charset=utf-8", text,
			       bytes);
	}
	free(text);
	return NULL;
}

const struct ual_rf_resource ual_rf_root[] = {
	{"/redfish", .open = true, .get = get_versions},
	{UAL_RF_ROOT, .schema = ROOT_SCHEMA, .open = true, .get = get_root},
	{UAL_RF_ROOT "/odata", .open = true, .get = get_odata},
	{UAL_RF_ROOT "/$metadata", .open = true, .get = get_metadata},
	{0},
};
