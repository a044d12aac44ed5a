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
  return seconds < 90 * 60 ? `${Math.round(seconds / 60)} min` : `${number(seconds / 3600)} h`;
}
