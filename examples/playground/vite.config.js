export default {
  // So that the built page works from any directory of any static server.
  base: "./",
  worker: { format: "es" },
  server: { fs: { allow: [".", "../../packages/js"] } },
};
