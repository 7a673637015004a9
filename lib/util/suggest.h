/* The cure for a mistyped word: the nearest right one, or else a list of them. */
#pragma once

#include <stddef.h>

struct ual_suggestion {
	const char *word;
	const char *nearest;
	size_t distance;
	char list[400];
	char text[440];
};

/** The word and the candidates must outlive the suggestion. */
void ual_suggest_init(struct ual_suggestion *suggestion, const char *word);
void ual_suggest_add(struct ual_suggestion *suggestion, const char *candidate);

/** "did you mean 'planes'?", or "use one of: pod_id, planes, mtu". */
const char *ual_suggest_text(struct ual_suggestion *suggestion);

/** The position of a word in a list that ends in NULL. If it is not there, -1 and a suggestion. */
int ual_choose(const char *word, const char *const *choices, struct ual_suggestion *suggestion);
