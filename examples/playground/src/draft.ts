import { isSettings, type Settings } from "./settings.js";

/** What is saved, and what a link holds. */
export interface Draft {
  source: string;
  settings: Settings;
}

export const encode = ({ source, settings }: Draft): string => JSON.stringify({ source, settings });

/** Gives nothing for text that is not a draft. */
export function decode(text: string | null): Draft | undefined {
  try {
    const { source, settings } = JSON.parse(text ?? "");
    return typeof source === "string" && isSettings(settings) ? { source, settings } : undefined;
  } catch {
    return undefined;
  }
}
