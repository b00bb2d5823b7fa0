import { rmSync } from "node:fs";
import { build } from "esbuild";

const outdir = "../labrun_web/static";
const common = {
  outdir,
  bundle: true,
  minify: true,
  target: ["es2022", "safari16.4"],
  entryNames: "[name]",
  loader: { ".woff2": "file", ".woff": "empty", ".ttf": "empty", ".svg": "copy" },
  logLevel: "warning",
};

rmSync(outdir, { recursive: true, force: true });
await build({
  ...common,
  entryPoints: ["src/theme.ts", "src/icon.svg", "src/styles/site.css", "src/styles/lesson.css"],
});
await build({
  ...common,
  format: "esm",
  splitting: true,
  entryPoints: { site: "src/site.ts", lesson: "src/lesson/main.ts" },
});
