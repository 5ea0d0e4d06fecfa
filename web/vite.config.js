// The server has a fixed list of files (src/server/rest/pages.cc), so their names carry no hash.
export default {
  base: "./",
  esbuild: { legalComments: "eof" },
  build: {
    target: "es2022",
    modulePreload: false,
    rollupOptions: { output: { entryFileNames: "app.js", assetFileNames: "app[extname]" } },
  },
};
