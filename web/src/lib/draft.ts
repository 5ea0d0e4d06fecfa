// The job file that is being written, kept for its author alone across reloads of the tab.

const TEXT = "covey.draft";
const AUTHOR = "covey.draftAuthor";

export const draftOf = (user: string): string =>
  sessionStorage.getItem(AUTHOR) === user ? (sessionStorage.getItem(TEXT) ?? "") : "";

export function saveDraft(user: string, text: string): void {
  sessionStorage.setItem(TEXT, text);
  sessionStorage.setItem(AUTHOR, user);
}

/** Forgets all that the tab has kept, unless it is `user`'s. Null is nobody. */
export function forgetOthersThan(user: string | null): void {
  if (user === null || sessionStorage.getItem(AUTHOR) !== user) sessionStorage.clear();
}
