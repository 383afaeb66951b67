export const byId = <T = HTMLElement>(id: string): T => document.getElementById(id) as T;

/** An element that is hidden while it has the keyboard's focus would send that back to the top of the page. */
export function setHidden(element: HTMLElement, hidden: boolean): void {
  if (hidden && element.contains(document.activeElement)) byId("run").focus();
  element.hidden = hidden;
}
