#include "util/suggest.h"

#include <ctype.h>
#include <stdio.h>

#include "util/common.h"

#define MAX_WORD 32

/* Insertions, deletions, changes and swaps of neighbours between two words, ignoring case. */
static size_t
edit_distance(const char *a, const char *b)
{
	size_t rows = strlen(a), columns = strlen(b);
	uint8_t cost[MAX_WORD + 1][MAX_WORD + 1];

	if (rows > MAX_WORD || columns > MAX_WORD)
		return SIZE_MAX;
	for (size_t i = 0; i <= MAX_WORD; i++)
		cost[i][0] = cost[0][i] = (uint8_t)i;
	for (size_t i = 1; i <= rows; i++) {
		for (size_t j = 1; j <= columns; j++) {
			bool differ = tolower((uint8_t)a[i - 1]) != tolower((uint8_t)b[j - 1]);
			uint64_t best = ual_min(ual_min(cost[i - 1][j], cost[i][j - 1]) + 1,
						cost[i - 1][j - 1] + differ);

			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = ual_min(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = (uint8_t)best;
		}
	}
	return cost[rows][columns];
}

void
ual_suggest_init(struct ual_suggestion *suggestion, const char *word)
{
	*suggestion = (struct ual_suggestion){
		.word = word, .distance = strlen(word) > 4 ? 3 : 2, /* The least that is too far. */
	};
}

void
ual_suggest_add(struct ual_suggestion *suggestion, const char *candidate)
{
	size_t distance = edit_distance(suggestion->word, candidate);
	size_t used = strlen(suggestion->list), room = sizeof(suggestion->list) - used;

	if (distance < suggestion->distance) {
		suggestion->distance = distance;
		suggestion->nearest = candidate;
	}
	if (strstr(suggestion->list, "...") != NULL)
		return;
	snprintf(suggestion->list + used, room, "%s%s", used > 0 ? ", " : "",
		 strlen(candidate) + sizeof(", , ...") <= room ? candidate : "...");
}

const char *
ual_suggest_text(struct ual_suggestion *suggestion)
{
	if (suggestion->nearest != NULL)
		snprintf(suggestion->text, sizeof(suggestion->text), "did you mean '%s'?",
			 suggestion->nearest);
	else
		snprintf(suggestion->text, sizeof(suggestion->text), "use one of: %s",
			 suggestion->list);
	return suggestion->text;
}

int
ual_choose(const char *word, const char *const *choices, struct ual_suggestion *suggestion)
{
	ual_suggest_init(suggestion, word);
	for (int i = 0; choices[i] != NULL; i++) {
		if (strcmp(word, choices[i]) == 0)
			return i;
		ual_suggest_add(suggestion, choices[i]);
	}
	return -1;
}
