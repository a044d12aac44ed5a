package browser

// faintTexts lists the visible texts whose contrast is below 4.5:1, as WCAG 2 reckons it. It paints
// each one's backgrounds and colour on a canvas, which understands every notation and does the blending.
const faintTexts = `{
	const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
	const paint = (colour, opacity) => {
		Object.assign(canvas, { fillStyle: colour, globalAlpha: opacity }).fillRect(0, 0, 1, 1);
		const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => c / 255).map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
		return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
	};
	const contrast = (element) => {
		const styles = [];
		for (let e = element; e; e = e.parentElement) styles.unshift(getComputedStyle(e));
		let opacity = 1, behind;
		for (const style of styles) behind = paint(style.backgroundColor, opacity *= style.opacity);
		const text = paint(element instanceof SVGElement ? styles.at(-1).fill : styles.at(-1).color, opacity);
		return Math.max(text / behind, behind / text);
	};
	[...document.body.querySelectorAll("*")]
		.filter((e) => e.checkVisibility() && [...e.childNodes].some((child) => child instanceof Text && child.data.trim()))
		.filter((e) => contrast(e) < 4.5)
		.map((e) => e.textContent + " (" + contrast(e).toFixed(1) + ")").slice(0, 5).join(", ");
}`
