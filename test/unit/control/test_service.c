/* The control API's text, on a host whose workers never run. */
#include <criterion/criterion.h>
#include <errno.h>
#include <unistd.h>

#include "control/service.h"
#include "pod/pod.h"
#include "util/json.h"

static struct ual_pod *pod;
static struct ual_host *host;
static struct ual_service service;
static struct ual_caller admin = {.administrator = true}, user;
static json_t *reply;

static void
init(void)
{
	struct ual_error error;

	pod = ual_pod_parse(
		"planes: 2\nmemory: 4MiB\n"
		"hosts: {a: {switch_planes: 0-1, accelerators: [2, 5, 6]}}\n"
		"virtual_pods: {red: {accelerators: [2, 5]}, blue: {accelerators: 6}}\n",
		"test", &error);
	cr_assert_not_null(pod, "%s", error.message);
	cr_assert_eq(ual_host_create(&(struct ual_host_config){.pod = pod, .name = UAL_HOST_ALL},
				     &host, &error),
		     0, "%s", error.message);
	for (unsigned int i = 0; i < host->nic_count; i++)
		host->nics[i].info = (struct ual_nic_info){.mac = {2}, .mtu = UAL_MAX_MTU};
	cr_assert_eq(ual_host_wire(host, 0, &error), 0, "%s", error.message);
	cr_assert_eq(ual_service_init(&service, host), 0);
}

static void
fini(void)
{
	json_decref(reply);
	ual_service_dismiss(&service, &admin);
	ual_service_dismiss(&service, &user);
	ual_service_fini(&service);
	ual_host_destroy(host);
	ual_pod_free(pod);
}

TestSuite(service, .init = init, .fini = fini);

/* Returns the answer's errno, or 0. Single quotes stand for double ones. */
static int
send_text(struct ual_caller *caller, const char *text)
{
	char *request = strdup(text), *answer;

	for (char *quote = request; (quote = strchr(quote, '\'')) != NULL;)
		*quote = '"';
	answer = ual_service_answer(&service, caller, request, strlen(request));
	json_decref(reply);
	reply = json_loads(answer, 0, NULL);
	cr_assert_eq(ual_json_number(reply, "version"), 1, "%s", text);
	cr_assert_null(strchr(answer, '\n'));
	while (caller->fd_count > 0)
		close(caller->fds[--caller->fd_count]);
	free(answer);
	free(request);
	return (int)ual_json_number(json_object_get(reply, "error"), "errno");
}

#define CALL(caller, method, params) \
	send_text(&(caller), "{'version':1,'method':'" method "','params':{" params "}}")

static void
expect(const char *key, const char *expected)
{
	char *text = json_dumps(json_object_get(json_object_get(reply, "result"), key),
				JSON_COMPACT | JSON_ENCODE_ANY);

	cr_assert_not_null(text, "no %s", key);
	for (char *quote = text; (quote = strchr(quote, '"')) != NULL;)
		*quote = '\'';
	cr_assert_str_eq(text, expected);
	free(text);
}

Test(service, refuses_malformed_requests)
{
	static const char *const wrong[] = {
		"",
		"[]",
		"{",
		"\xff\xfe",
		"{'method':'info'}",
		"{'version':1,'method':7}",
		"{'version':1,'method':'info','params':[]}",
		"{'version':1,'method':'info','x':1}",
		"{'version':1,'version':1,'method':'info'}",
	};

	for (size_t i = 0; i < UAL_DIM(wrong); i++)
		cr_assert_eq(send_text(&user, wrong[i]), EINVAL, "%s", wrong[i]);
	cr_assert_eq(send_text(&user, "{'version':2,'method':'info'}"), EPROTONOSUPPORT);
	cr_assert_eq(CALL(user, "dance", ""), ENOSYS);
	cr_assert_eq(send_text(&user, "{'version':1,'method':'info'}"), 0);
	expect("accelerators", "[2,5,6]");
}

Test(service, refuses_wrong_parameters)
{
	cr_assert_eq(CALL(user, "info", "'colour':1"), EINVAL);
	cr_assert_eq(CALL(user, "status", "'counters':1"), EINVAL);
	cr_assert_eq(CALL(user, "links", ""), EINVAL);
	cr_assert_eq(CALL(user, "links", "'accelerator':3"), EINVAL);
	cr_assert_eq(CALL(user, "links", "'accelerator':'2'"), EINVAL);
	cr_assert_eq(CALL(user, "route.show", "'dst':[-1]"), EINVAL);
	cr_assert_eq(CALL(user, "route.show", "'dst':2"), EINVAL);
	cr_assert_eq(CALL(user, "route.show", "'planes':[2]"), EINVAL);
	cr_assert_eq(CALL(admin, "route.set", "'dst':[2]"), EINVAL);
	cr_assert_eq(CALL(admin, "route.set", "'egress':3"), EINVAL);
	cr_assert_eq(CALL(admin, "export.add", "'accelerator':2,'addr':-1,'bytes':1"), EINVAL);
	cr_assert_eq(CALL(admin, "export.add", "'accelerator':2,'addr':1,'bytes':4194304"), EINVAL);
	cr_assert_eq(CALL(user, "attach", "'index':3,'queue_abi':1"), EINVAL);
	cr_assert_eq(CALL(user, "attach", "'index':0,'queue_abi':2"), EPROTONOSUPPORT);
	cr_assert_eq(CALL(user, "alloc", "'bytes':1"), ENOTCONN);
}

Test(service, only_an_administrator_changes_the_pod)
{
	cr_assert_eq(CALL(user, "route.set", "'deny':true"), EPERM);
	cr_assert_eq(CALL(user, "export.add", "'accelerator':2,'addr':0,'bytes':1"), EPERM);
	cr_assert_eq(CALL(user, "export.remove", "'accelerator':2,'addr':0,'bytes':1"), EPERM);

	cr_assert_eq(CALL(admin, "route.set", "'planes':[1],'ingress':[2],'dst':[5],'deny':true"),
		     0);
	cr_assert_eq(CALL(user, "route.show", "'ingress':[2],'dst':[5,6]"), 0);
	expect("routes", "[{'plane':0,'ingress':2,'allow':[5],'deny':[6],'redirect':[]},"
			 "{'plane':1,'ingress':2,'allow':[],'deny':[5,6],'redirect':[]}]");
}

Test(service, a_client_owns_only_its_own_memory)
{
	cr_assert_eq(CALL(user, "attach", "'index':1,'queue_abi':1"), 0);
	expect("accelerator", "5");
	expect("members", "[2,5]");
	cr_assert_eq(CALL(user, "attach", "'index':1,'queue_abi':1"), EISCONN);
	cr_assert_eq(CALL(user, "alloc", "'bytes':100"), 0);
	expect("addr", "1048576");
	cr_assert_eq(CALL(user, "share", "'addr':1048576,'bytes':101"), EINVAL);
	cr_assert_eq(CALL(user, "share", "'addr':1048576,'bytes':100,'peer':2"), 0);

	cr_assert_eq(CALL(admin, "attach", "'accelerator':5,'queue_abi':1"), 0);
	cr_assert_eq(CALL(admin, "free", "'addr':1048576"), EINVAL);
	cr_assert_eq(CALL(admin, "share", "'addr':1048576,'bytes':100"), EINVAL);
	cr_assert_eq(CALL(admin, "unshare", "'addr':1048576,'bytes':100,'peer':2"), ENOENT);
	cr_assert_eq(CALL(admin, "export.add", "'accelerator':5,'addr':1048600,'bytes':1"), EBUSY);

	cr_assert_eq(CALL(user, "detach", ""), 0);
	cr_assert_eq(CALL(user, "export.list", ""), 0);
	expect("exports", "[]");
}

Test(service, a_persistent_export_is_never_allocated)
{
	cr_assert_eq(CALL(admin, "export.add", "'accelerator':2,'addr':0,'bytes':2097152"), 0);
	cr_assert_eq(CALL(user, "attach", "'accelerator':2,'queue_abi':1"), 0);
	cr_assert_eq(CALL(user, "alloc", "'bytes':2097153"), ENOMEM);
	cr_assert_eq(CALL(user, "alloc", "'bytes':1"), 0);
	expect("addr", "2097152");
	cr_assert_eq(CALL(admin, "export.remove", "'accelerator':2,'addr':0,'bytes':2097152"), 0);
	cr_assert_eq(CALL(user, "alloc", "'bytes':1"), 0);
	expect("addr", "1048576");
}
