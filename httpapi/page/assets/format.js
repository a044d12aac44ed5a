// Numbers for people.

export const number = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 });

export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  return `${number(n / 1024 ** power)} ${units[power]}`;
}

export function duration(seconds) {
  if (seconds < 90) {
    return `${seconds} s`;
  }
  if (seconds < 90 * 60) {
    return `${Math.round(seconds / 60)} min`;
  }
  return seconds < 48 * 3600 ? `${number(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

export const latency = (seconds) => `${(1000 * seconds).toLocaleString("en", { maximumSignificantDigits: 2 })} ms`;

// version shortens what Go makes up for a build that has no tag to the start of its commit.
export const version = (full) => full.replace(/^v.*\d{14}-([0-9a-f]{7})[0-9a-f]{5}/, "$1");
